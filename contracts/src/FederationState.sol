// SPDX-License-Identifier: Apache-2.0
pragma solidity ^0.8.28;

import {IERC20} from "@openzeppelin/contracts/token/ERC20/IERC20.sol";
import {SafeERC20} from "@openzeppelin/contracts/token/ERC20/utils/SafeERC20.sol";
import {SafeCast} from "@openzeppelin/contracts/utils/math/SafeCast.sol";
import {IFederation} from "./IFederation.sol";

/// @notice A federation's storage, which `Federation` and `Governance` both work on.
abstract contract FederationState is IFederation {
    using SafeCast for uint256;
    using SafeERC20 for IERC20;

    uint256 internal constant MAX_ROUNDS = type(uint24).max / 2;
    uint256 internal constant MAX_TOKENS = type(uint96).max / 4;

    address internal immutable OWNER;
    IERC20 internal immutable TOKEN;

    // Each of the two contracts writes or uses only some of these.
    // slither-disable-start uninitialized-state,unused-state,constable-states
    Rules internal _rules;
    Clock internal _clock;
    uint96 public budget;
    /// @notice The SHA-256 of the current model's manifest.
    bytes32 public model;

    uint16 internal _admitted;
    /// @dev Members with lower numbers were admitted before the seed was known, and can be drawn.
    uint16 internal _roster;
    /// @dev Whether the last outcome left this round's trainers unpaid.
    bool internal _unpaid;
    bytes32 internal _seed;
    mapping(address account => uint16 idPlusOne) internal _ids;
    uint32[1024] internal _weights;
    Member[1024] internal _members;
    Standing[1024] internal _standings;
    Wallet[1024] internal _wallets;
    uint256[4] internal _active;

    Ending internal _ending;
    /// @dev Proposals that have passed, and wait for the next round.
    uint32[] internal _passed;
    Proposal[] internal _proposals;

    Progress internal _progress;
    uint16[31] internal _committee;
    /// @dev Whom the phase asks to act, and who of them has not yet.
    uint256[4] internal _asked;
    uint256[4] internal _due;
    uint256[4] internal _named;
    uint256[4] internal _authors;
    /// @dev A hash over the base model and each update, to which validators' signatures are bound.
    bytes32 internal _updatesHash;
    mapping(uint16 member => bytes32) internal _commitments;
    mapping(uint16 member => bytes32) internal _attestations;
    mapping(bytes32 proposal => uint256[4]) internal _revertVotes;

    Sale[] internal _sales;
    // slither-disable-end uninitialized-state,unused-state,constable-states

    modifier onlyOwner() {
        _requireOwner();
        _;
    }

    modifier running() {
        _requireRunning();
        _;
    }

    constructor(address owner, IERC20 token) {
        // slither-disable-next-line missing-zero-check
        OWNER = owner;
        TOKEN = token;
    }

    function _pull(uint96 amount) internal {
        uint256 before = TOKEN.balanceOf(address(this));
        TOKEN.safeTransferFrom(msg.sender, address(this), amount);
        uint256 received = TOKEN.balanceOf(address(this)) - before;
        require(received == amount, TokenTakesFees(amount, received));
    }

    function _end(Ending reason) internal {
        (_clock.phase, _ending) = (Phase.Ended, reason);
        emit Ended(_next(), reason);
    }

    /// @return The number of the event that is being emitted.
    function _next() internal returns (uint32) {
        unchecked {
            return ++_clock.events;
        }
    }

    function _isStaked(uint16 id) internal view returns (bool) {
        return _members[id].status == Status.Active || _members[id].status == Status.Dormant;
    }

    function _idOf(address account) internal view returns (uint16) {
        require(_ids[account] != 0, NotAdmitted(account));
        return _ids[account] - 1;
    }

    function _requireOwner() internal view {
        require(msg.sender == OWNER, NotOwner(msg.sender));
    }

    function _requireRunning() internal view {
        require(_clock.phase != Phase.Ended, WrongPhase(Phase.Ended, _clock.attempt));
    }

    function _requireWithin(string memory name, uint256 value, uint256 least, uint256 most)
        internal
        pure
    {
        require(least <= value && value <= most, OutOfRange(name, value, least, most));
    }

    function _now() internal view returns (uint40) {
        return block.timestamp.toUint40();
    }
}
