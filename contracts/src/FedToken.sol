// SPDX-License-Identifier: Apache-2.0
pragma solidity ^0.8.28;

import {ERC20} from "@openzeppelin/contracts/token/ERC20/ERC20.sol";
import {Multicall} from "@openzeppelin/contracts/utils/Multicall.sol";

/// @notice A fixed-supply token, for federations that bring none of their own.
contract FedToken is ERC20, Multicall {
    constructor(uint256 supply) ERC20("fedledger token", "FED") {
        _mint(msg.sender, supply);
    }
}
