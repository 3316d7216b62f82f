// SPDX-License-Identifier: Apache-2.0
pragma solidity ^0.8.28;

import {ECDSA} from "@openzeppelin/contracts/utils/cryptography/ECDSA.sol";
import {MessageHashUtils} from "@openzeppelin/contracts/utils/cryptography/MessageHashUtils.sol";
import {IFederation} from "../IFederation.sol";

/// @notice The EIP-712 messages that members sign. Each holds for one attempt of one federation on
/// one chain, and for one base model.
library Signatures {
    bytes32 private constant DOMAIN = keccak256(
        "EIP712Domain(string name,string version,uint256 chainId,address verifyingContract)"
    );
    bytes32 private constant UPDATE =
        keccak256("Update(uint32 attempt,bytes32 base,bytes32 manifest,bytes8 declaration)");
    bytes32 private constant COMMITMENT =
        keccak256("Commitment(uint32 attempt,bytes32 updates,bytes32 commitment)");
    bytes32 private constant AGREEMENT =
        keccak256("Agreement(uint32 attempt,bytes32 updates,bytes32 outcome,bytes sheets)");

    function domain() internal view returns (bytes32) {
        return keccak256(
            abi.encode(DOMAIN, keccak256("fedledger"), keccak256("4"), block.chainid, address(this))
        );
    }

    function update(
        bytes32 domain_,
        uint32 attempt,
        bytes32 base,
        IFederation.Signed calldata signed
    ) internal pure returns (bytes32) {
        return _typed(domain_, abi.encode(UPDATE, attempt, base, signed.hash, signed.declaration));
    }

    function commitment(uint32 attempt, bytes32 updates, bytes32 hash)
        internal
        view
        returns (bytes32)
    {
        return _typed(domain(), abi.encode(COMMITMENT, attempt, updates, hash));
    }

    function agreement(uint32 attempt, bytes32 updates, bytes32 outcome, bytes calldata sheets)
        internal
        view
        returns (bytes32)
    {
        return _typed(domain(), abi.encode(AGREEMENT, attempt, updates, outcome, keccak256(sheets)));
    }

    function isBy(address account, bytes32 message, bytes32 r, bytes32 vs)
        internal
        pure
        returns (bool)
    {
        // slither-disable-next-line unused-return
        (address signer, ECDSA.RecoverError fault,) = ECDSA.tryRecover(message, r, vs);
        return fault == ECDSA.RecoverError.NoError && signer == account;
    }

    function _typed(bytes32 domain_, bytes memory fields) private pure returns (bytes32) {
        return MessageHashUtils.toTypedDataHash(domain_, keccak256(fields));
    }
}
