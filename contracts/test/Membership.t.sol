// SPDX-License-Identifier: Apache-2.0
pragma solidity ^0.8.28;

import {Federation} from "../src/Federation.sol";
import {Base} from "./Base.sol";
import {FeeToken} from "./FeeToken.sol";

contract MembershipTest is Base {
    function test_onlyTheOwnerAdmitsAndOnlyTheAdmittedJoin() external {
        deploy(defaults(2));
        VM.expectPartialRevert(NotOwner.selector);
        as_(0).admit(who(0), 1, "me");
        VM.expectPartialRevert(NotAdmitted.selector);
        join(0);
    }

    function test_weightIsFinal() external {
        start(2);
        VM.expectPartialRevert(AlreadyAdmitted.selector);
        federation.admit(who(0), 999, "heavier");
    }

    function test_penaltyMustExceedARoundsReward() external {
        Rules memory rules = defaults(2);
        rules.penalty = REWARD;
        VM.expectPartialRevert(BadRules.selector);
        new Federation(token, 0, 0, 0, rules, false, 0, false);
    }

    function test_feeOnTransferTokenIsRefused() external {
        FeeToken fee = new FeeToken();
        federation = new Federation(fee, 0, 0, 0, defaults(2), false, 0, false);
        fee.approve(address(federation), BUDGET);
        VM.expectPartialRevert(TokenTakesFees.selector);
        federation.fund(BUDGET);
    }

    function test_founderWhoWithholdsItsSeedIsSlashed() external {
        deploy(defaults(2));
        for (uint256 i = 0; i < 2; ++i) {
            admit(i);
            join(i);
        }
        as_(0).reveal(0, "", salt(0, 0));
        timeOut();
        expectStage(Phase.Submit, 1, 1);
        VM.assertEq(profile(0).stake, STAKE);
        VM.assertEq(profile(1).stake, STAKE - PENALTY);
    }

    function test_leavingMidRoundReturnsTheStakeAndIsNotWaitedFor() external {
        start(5);
        submitAll(4);
        as_(4).leaveFederation();
        VM.assertEq(token.balanceOf(who(4)), STAKE);
        federation.advance();
        expectStage(Phase.Score, 1, 1);
        VM.assertEq(federation.clock().waiting, 4);
    }

    function test_leavingIsNoWayOutOfAReveal() external {
        start(5);
        submitAll(5);
        commit(2, even(5, 1));
        VM.expectPartialRevert(RevealDue.selector);
        as_(2).leaveFederation();
    }

    function test_rejoiningKeepsReputationAndDebt() external {
        start(5);
        playRound(sheet([int16(-6000), 6000, 6000, 6000, 6000]), "model");
        Member memory before = member(0);
        as_(0).leaveFederation();
        join(0);
        VM.assertTrue(before.debt > 0 && before.reputation < 5000);
        VM.assertEq(member(0).debt, before.debt);
        VM.assertEq(member(0).reputation, before.reputation);
    }

    function test_memberThatMissesTwiceIsNotWaitedForUntilItReportsBack() external {
        start(5);
        submitAll(4);
        timeOut();
        for (uint256 i = 0; i < 4; ++i) {
            commit(i, even(4, 1000));
        }
        timeOut();
        VM.assertTrue(member(4).status == Status.Dormant);
        for (uint256 i = 0; i < 4; ++i) {
            reveal(i, even(4, 1000));
        }
        for (uint256 i = 0; i < 3; ++i) {
            attest(i, "model");
        }
        VM.assertEq(federation.clock().waiting, 4);
        as_(4).reportBack("ws://host:1");
        VM.assertTrue(member(4).status == Status.Active);
        VM.assertEq(profile(4).stake, STAKE);
    }

    function test_updateThatWasNeverServedCountsAsAMiss() external {
        start(5);
        submitAll(5);
        bytes memory scores = sheet([int16(1), 1, 1, 1, MISSING]);
        commitAll(scores);
        revealAll(scores);
        VM.assertEq(member(4).misses, 1);
        VM.assertEq(member(3).misses, 0);
    }

    function test_joiningOnceSeatsHaveCommittedCannotSteerTheNextDraw() external {
        start(4);
        submitAll(4);
        commitAll(even(4, 1000));
        admit(4);
        join(4);
        revealAll(even(4, 1000));
        attestUntilSettled("one");
        VM.assertEq(federation.committee().length, 4);
        playRound(even(5, 1000), "two");
        VM.assertEq(federation.committee().length, 5);
    }
}
