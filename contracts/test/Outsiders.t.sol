// SPDX-License-Identifier: Apache-2.0
pragma solidity ^0.8.28;

import {Base} from "./Base.sol";

contract OutsidersTest is Base {
    address private constant STRANGER = address(0xbeef);
    uint96 private constant PRICE = 1e9 + 1;
    bytes32[2] private sealedKey;

    function weightOf(uint256) internal pure override returns (uint32) {
        return 1;
    }

    function begin() private {
        start(5);
        VM.assertTrue(token.transfer(STRANGER, STAKE));
        VM.prank(STRANGER);
        token.approve(address(federation), type(uint256).max);
    }

    function buy() private {
        rules.modelPrice = PRICE;
        begin();
        playRound(scored([int16(9000), 6000, 3000, 3000, -3000]));
        bytes32 model = federation.model();
        VM.prank(STRANGER);
        governance().buy(model, "key");
    }

    function testAClosedFederationNeitherEnrolsNorSells() external {
        begin();
        VM.expectPartialRevert(NotAdmitted.selector);
        governance().enrol("me", "");
        VM.expectPartialRevert(NotForSale.selector);
        governance().buy(FIRST, "key");
    }

    function testEveryIdentityLocksAWholeStakeUntilTheEnd() external {
        rules.isOpen = true;
        begin();
        VM.prank(address(0xdead));
        VM.expectPartialRevert(
            bytes4(keccak256("ERC20InsufficientAllowance(address,uint256,uint256)"))
        );
        governance().enrol("without a stake", "");

        VM.prank(STRANGER);
        governance().enrol("me", "");
        VM.prank(STRANGER);
        federation.leaveFederation();
        VM.assertEq(token.balanceOf(STRANGER), 0);
        VM.prank(STRANGER);
        federation.join("");

        VM.warp(block.timestamp + rules.idleSeconds + 1);
        federation.advance();
        VM.prank(STRANGER);
        federation.leaveFederation();
        VM.assertEq(token.balanceOf(STRANGER), STAKE);
    }

    function testNobodyOutweighsAnotherInAnOpenFederation() external {
        rules.isOpen = true;
        begin();
        VM.expectPartialRevert(OutOfRange.selector);
        governance().propose(Amendment(Change.Weight, who(0), address(0), 2, ""), "");
    }

    function testTheFirstDeliverySharesOutThePriceByEarnings() external {
        buy();
        uint256[5] memory before;
        uint256 earned = 0;
        for (uint256 i = 0; i < 5; ++i) {
            earned += before[i] = standing(i).rewards;
        }
        for (uint256 i = 0; i < 2; ++i) {
            VM.prank(who(i));
            governance().deliver(0, sealedKey);
        }
        uint256 total = standing(0).rewards;
        for (uint256 i = 1; i < 5; ++i) {
            VM.assertEq(standing(i).rewards - before[i], PRICE * before[i] / earned);
            total += standing(i).rewards;
        }
        VM.assertEq(total, earned + PRICE);

        VM.warp(block.timestamp + 101);
        VM.prank(STRANGER);
        VM.expectPartialRevert(NotOpen.selector);
        governance().cancel(0);
    }

    function testOnlyTheBuyerGetsThePriceBackAndOnlyAfterTheWait() external {
        buy();
        VM.prank(STRANGER);
        VM.expectPartialRevert(TooEarly.selector);
        governance().cancel(0);
        VM.warp(block.timestamp + 101);
        VM.expectPartialRevert(NotOpen.selector);
        governance().cancel(0);

        VM.prank(STRANGER);
        governance().cancel(0);
        VM.assertEq(token.balanceOf(STRANGER), STAKE);
        VM.prank(who(0));
        VM.expectPartialRevert(NotOpen.selector);
        governance().deliver(0, sealedKey);
    }
}
