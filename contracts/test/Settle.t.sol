// SPDX-License-Identifier: Apache-2.0
pragma solidity ^0.8.28;

import {Base} from "./Base.sol";

contract SettleTest is Base {
    uint256 private constant FEE = FEES / 6;

    function setUp() external {
        start(5);
    }

    function test_aRoundIsTwoCallsAndPaysItsWholeReward() external {
        register(5);
        Outcome memory outcome = outcomeOf(even(5));
        (bytes memory sheets, bytes32[2][] memory signatures) = agreement(outcome);
        as_(2).settle(1, outcome, sheets, signatures);
        expectStage(Phase.Submit, 2, 2);
        VM.assertEq(standing(0).rewards, TRAINING / 5 + FEE);
        VM.assertEq(standing(2).rewards, TRAINING / 5 + 2 * FEE);
        VM.assertEq(federation.budget(), 4 * REWARD);
        VM.assertEq(federation.model(), outcome.model);
    }

    function test_everyValidatorMustSignTheSameOutcomeAndSheets() external {
        register(5);
        Outcome memory outcome = outcomeOf(even(5));
        (bytes memory sheets, bytes32[2][] memory signatures) = agreement(outcome);
        VM.expectRevert(abi.encodeWithSelector(OutOfRange.selector, "signatures", 4, 5, 5));
        federation.settle(1, outcome, sheets, new bytes32[2][](4));
        sheets[0] = 0x01;
        VM.expectPartialRevert(WrongSignature.selector);
        federation.settle(1, outcome, sheets, signatures);
        (sheets[0], outcome.unpaidValidators) = (0, 1);
        VM.expectPartialRevert(WrongSignature.selector);
        federation.settle(1, outcome, sheets, signatures);
        (outcome.unpaidValidators, signatures[4]) = (0, signatures[3]);
        VM.expectPartialRevert(WrongSignature.selector);
        federation.settle(1, outcome, sheets, signatures);
    }

    function test_aValidatorWhoShirkedGetsNoFee() external {
        register(5);
        Outcome memory outcome = outcomeOf(even(5));
        outcome.unpaidValidators = 2;
        uint256 shirker = validator(1);
        settle(outcome);
        VM.assertEq(standing(shirker).rewards, TRAINING / 5);
    }

    function test_harmCostsReputationAndNoEffectEarnsNothing() external {
        playRound(scored([int16(9000), 9000, 9000, 0, -9000]));
        VM.assertEq(standing(0).reputation, 6000);
        VM.assertEq(standing(4).reputation, 0);
        VM.assertEq(standing(0).rewards, TRAINING / 3 + FEE);
        VM.assertEq(standing(3).rewards, FEE);
        VM.assertEq(standing(4).rewards, FEE);
    }

    function test_aMemberWhoIsLeftOutEarnsNothingUntilItHasReturned() external {
        playRound(scored([int16(9000), 9000, 9000, 9000, -9000]));
        playRound(scored([int16(1000), 1000, 1000, 1000, 1000]));
        VM.assertEq(standing(4).rewards, 2 * FEE);
        VM.assertEq(standing(4).reputation, 610);
    }

    function test_aRoundWithNothingToAggregateDoesNotCountOrCost() external {
        for (uint256 i = 0; i < 2; ++i) {
            playRound(scored([MISSING, MISSING, MISSING, MISSING, MISSING]));
        }
        expectStage(Phase.Submit, 1, 3);
        VM.assertEq(federation.budget(), 5 * REWARD);
        VM.assertEq(standing(0).reputation, 5000);
        VM.assertEq(standing(0).invalid, 0);
        register(5);
        expectStage(Phase.Submit, 1, 3); // From now on, an attempt takes its full time.
    }

    function test_onlyAFailedSecureSumBarsTheValidatorWhomItBlames() external {
        for (uint256 secure = 0; secure < 2; ++secure) {
            rules.secureAggregation = secure == 1;
            start(5);
            register(5);
            Outcome memory outcome =
                outcomeOf(scored([MISSING, MISSING, MISSING, MISSING, MISSING]));
            outcome.unpaidValidators = 2;
            (uint256 other, uint256 blamed) = (validator(0), validator(1));
            settle(outcome);
            expectStage(Phase.Submit, 1, 2);
            VM.assertEq(member(blamed).barredUntil, 2 * secure);
            VM.assertEq(member(other).barredUntil, 0);
        }
    }

    function test_aMemberWhoseUpdatesAreNeverValidIsSuspended() external {
        for (uint256 round = 0; round < 3; ++round) {
            playRound(scored([int16(900), 900, 900, 900, MISSING]));
        }
        VM.assertTrue(member(4).status == Status.Dormant);
        VM.expectRevert(abi.encodeWithSelector(Suspended.selector, 5));
        as_(4).reportBack("");
        as_(4).leaveFederation();
        VM.expectPartialRevert(Suspended.selector);
        as_(4).join("");
        playRound(even(4));
        as_(4).join("");
    }

    function test_byChoiceOrWithTwoValidatorsPayFollowsWeight() external {
        start(2);
        playRound(hex"900090000000100010000000");
        VM.assertEq(standing(0).rewards, TRAINING / 2 + FEES / 3);
        rules.paysByWeight = true;
        start(5);
        playRound(scored([int16(9000), 9000, 9000, 0, -9000]));
        VM.assertEq(standing(4).rewards, TRAINING / 5 + FEE);
    }

    function testFuzz_aRoundPaysAtMostItsRewardAndTwiceEachShare(bytes30 medians) external {
        playRound(abi.encodePacked(medians));
        uint256 valid = 0;
        for (uint256 i = 0; i < 5; ++i) {
            if (bytes2(medians << (48 * i)) != 0x8000) ++valid;
        }
        for (uint256 i = 0; i < 5; ++i) {
            VM.assertLe(standing(i).rewards * valid, 2 * TRAINING + FEE * valid);
            VM.assertLe(standing(i).reputation, 6000);
        }
        VM.assertLe(4 * REWARD, federation.budget());
    }

    function test_aSelectorNamesTheTrainersAndCanLeaveThemUnpaid() external {
        (rules.trainers, rules.usesSelector) = (2, true);
        start(5);
        register(5);
        Outcome memory outcome = outcomeOf(even(2));
        (outcome.nextTrainers[0], outcome.nextUnpaid) = (3, true);
        settle(outcome);
        register(2);
        uint256 before = federation.budget();
        outcome = outcomeOf(even(2));
        outcome.nextTrainers[0] = 7;
        (bytes memory sheets, bytes32[2][] memory signatures) = agreement(outcome);
        VM.expectRevert(abi.encodeWithSelector(OutOfRange.selector, "nextTrainers", 3, 0, 2));
        federation.settle(2, outcome, sheets, signatures);
        settle(outcomeOf(even(2)));
        VM.assertEq(before - federation.budget(), 5 * FEE);
    }
}
