// SPDX-License-Identifier: Apache-2.0
pragma solidity ^0.8.28;

import {IERC20} from "@openzeppelin/contracts/token/ERC20/IERC20.sol";
import {SafeERC20} from "@openzeppelin/contracts/token/ERC20/utils/SafeERC20.sol";
import {SafeCast} from "@openzeppelin/contracts/utils/math/SafeCast.sol";
import {FederationState} from "./FederationState.sol";

/// @notice Outsiders buy the key to one model, and the members share the price.
/// @dev The contract cannot check a key. A buyer assumes that one honest member's node is running.
abstract contract Sales is FederationState {
    using SafeCast for uint256;
    using SafeERC20 for IERC20;

    /// @notice Pays for the current model. The price is held until a member delivers.
    /// @param key The X25519 key to which the model's key is to be sealed.
    function buy(bytes32 model_, bytes32 key) external {
        require(_rules.modelPrice != 0 && model_ == model, NotForSale(model_));
        uint32 number = _sales.length.toUint32();
        uint40 expires = _now() + _rules.submitSeconds;
        _sales.push(Sale({buyer: msg.sender, expires: expires, isHeld: true}));
        emit Bought(_next(), number, msg.sender, model_, key, expires);
        _pull(_rules.modelPrice);
    }

    /// @notice By a member who has been paid. The first delivery shares out the price, in proportion
    /// to what each member has earned. Later ones let an honest member correct a false one.
    function deliver(uint32 number, bytes32[2] calldata sealedKey) external {
        uint16 id = _idOf(msg.sender);
        bool isSeller = _standings[id].rewards != 0 && _members[id].status != Status.Removed;
        require(isSeller, WrongStatus(_members[id].status));
        require(number < _sales.length && _sales[number].buyer != address(0), NotOpen(number));

        uint96[] memory shares = new uint96[](0);
        if (_sales[number].isHeld) {
            _sales[number].isHeld = false;
            shares = _shareOut(_rules.modelPrice, id);
        }
        emit Delivered(_next(), id, number, sealedKey, shares);
    }

    /// @notice Returns the price to a buyer to whom nobody has delivered in time.
    function cancel(uint32 number) external {
        require(number < _sales.length, NotOpen(number));
        Sale memory sale = _sales[number];
        require(sale.isHeld && sale.buyer == msg.sender, NotOpen(number));
        require(_now() > sale.expires, TooEarly(sale.expires));
        delete _sales[number];
        emit Cancelled(_next(), number);
        TOKEN.safeTransfer(msg.sender, _rules.modelPrice);
    }

    /// @dev What rounding leaves goes to the member who delivered.
    function _shareOut(uint96 price, uint16 deliverer) private returns (uint96[] memory shares) {
        shares = new uint96[](_admitted);
        uint256 earned = 0;
        for (uint256 id = 0; id < shares.length; ++id) {
            earned += _standings[id].rewards;
        }
        uint96 left = price;
        for (uint256 id = 0; id < shares.length; ++id) {
            shares[id] = (uint256(price) * _standings[id].rewards / earned).toUint96();
            _standings[id].rewards += shares[id];
            left -= shares[id];
        }
        shares[deliverer] += left;
        _standings[deliverer].rewards += left;
    }
}
