// SPDX-License-Identifier: Apache-2.0
pragma solidity ^0.8.28;

import {Base} from "./Base.sol";
import {FeeToken} from "./FeeToken.sol";

contract MembershipTest is Base {
    function test_onlyTheOwnerAdmitsOnceAndOnlyTheAdmittedJoin() external {
        deploy();
        admit(0);
        VM.expectPartialRevert(NotOwner.selector);
        VM.prank(who(0));
        governance().admit(address(1), 1, "a friend");
        VM.expectPartialRevert(NotAdmitted.selector);
        federation.join("");
        VM.expectPartialRevert(AlreadyAdmitted.selector);
        governance().admit(who(0), 999, "heavier");
    }

    function test_aRuleThatIsOutOfRangeIsNamedWithItsBounds() external {
        rules.penalty = REWARD;
        VM.expectRevert(
            abi.encodeWithSelector(OutOfRange.selector, "penalty", REWARD, REWARD + 1, STAKE)
        );
        this.createFrom(address(token));
    }

    function createFrom(address token_) external {
        create(token_);
    }

    function test_aFeeOnTransferTokenIsRefused() external {
        FeeToken fee = new FeeToken();
        federation = create(address(fee));
        fee.approve(address(federation), REWARD);
        VM.expectPartialRevert(TokenTakesFees.selector);
        federation.fund(REWARD);
    }

    function test_aLeaverGetsItsStakeAndIsNotWaitedFor() external {
        start(5);
        register(4);
        as_(4).leaveFederation();
        VM.assertEq(token.balanceOf(who(4)), STAKE);
        federation.advance();
        expectStage(Phase.Score, 1, 2);
        VM.assertEq(sitting(), 15);
    }

    function test_rejoiningKeepsTheRecord() external {
        start(5);
        playRound(scored([int16(-9000), 9000, 9000, 9000, 9000]));
        as_(0).leaveFederation();
        as_(0).join("");
        VM.assertEq(standing(0).reputation, 0);
    }

    function test_aMemberWhoMissesTwiceIsNotWaitedForUntilItReportsBack() external {
        start(5);
        register(4);
        timeOut();
        for (uint256 i = 0; i < 4; ++i) {
            commit(i, 4);
        }
        timeOut();
        VM.assertTrue(member(4).status == Status.Dormant);
        as_(4).reportBack("ws://host:1");
        VM.assertTrue(member(4).status == Status.Active);
        VM.assertEq(wallet(4).stake, STAKE);
    }

    function test_aMajorityOfTheActiveRevertsAndTheDormantDoNotCount() external {
        start(5);
        playRound(even(5));
        for (uint256 miss = 0; miss < 2; ++miss) {
            register(3);
            timeOut();
            settle(outcomeOf(even(3)));
        }
        VM.expectPartialRevert(WrongStatus.selector);
        as_(4).voteRevert(FIRST, 0);
        as_(0).voteRevert(FIRST, 0);
        as_(0).voteRevert(FIRST, 0);
        VM.assertTrue(federation.model() != FIRST);
        as_(1).voteRevert(FIRST, 0);
        VM.assertEq(federation.model(), FIRST);
    }

    function test_afterTheLastRoundEveryTokenCanLeave() external {
        rules.rounds = 1;
        start(2);
        VM.expectPartialRevert(WrongPhase.selector);
        federation.refund();
        playRound(even(2));
        expectStage(Phase.Ended, 1, 1);
        for (uint256 i = 0; i < 2; ++i) {
            as_(i).claim();
            as_(i).leaveFederation();
        }
        federation.refund();
        VM.assertEq(token.balanceOf(address(federation)), 0);
    }

    function test_anyoneEndsAnIdleFederation() external {
        deploy();
        VM.expectPartialRevert(TooEarly.selector);
        federation.advance();
        VM.warp(20_000);
        federation.advance();
        federation.refund();
        VM.assertEq(token.balanceOf(address(this)), SUPPLY);
    }
}
