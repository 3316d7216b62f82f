// SPDX-License-Identifier: Apache-2.0
pragma solidity ^0.8.28;

import {Base} from "./Base.sol";

contract RoundTest is Base {
    function setUp() external {
        start(5);
    }

    function test_payFollowsScoresUpToTwiceTheShareByWeight() external {
        playRound(sheet([int16(20_000), 10_000, 5000, 0, -5000]), "model");
        VM.assertEq(member(0).rewards, 0.4e9);
        VM.assertEq(member(1).rewards, 0.25e9);
        VM.assertEq(member(2).rewards, 0.125e9);
        VM.assertEq(member(3).rewards, 0);
        VM.assertEq(member(4).debt, 0.125e9);
        VM.assertEq(federation.budget(), BUDGET - 0.775e9);
        VM.assertEq(member(0).reputation, 6250);
        VM.assertEq(member(3).reputation, 5000);
        VM.assertEq(federation.model(), "model");
        expectStage(Phase.Submit, 2, 2);
    }

    function test_debtIsRepaidBeforePay() external {
        playRound(sheet([int16(-2000), 9500, 9500, 9500, 9500]), "one");
        playRound(even(5, 8000), "two");
        VM.assertEq(member(0).debt, 0);
        VM.assertEq(member(0).rewards, 0.2e9 - 0.05e9);
    }

    function test_aHoldOutLimitsAGainBeyondItsSlackAndNeverMakesADebt() external {
        bytes memory scores = abi.encodePacked(int16(8000), int16(2362), int16(8000), int16(-9000));
        playRound(abi.encodePacked(scores, even(3, 8000)), "model");
        VM.assertEq(member(0).rewards, 0.1e9);
        VM.assertEq(member(1).rewards, uint256(1638) * 1e9 / 40_000);
    }

    function testFuzz_aRoundPaysAtMostItsRewardAndTwiceEachShare(bytes20 scores) external {
        playRound(abi.encodePacked(scores), "model");
        uint256 valid = 0;
        for (uint256 i = 0; i < 20; i += 4) {
            bytes4 pair = bytes4(scores << (8 * i));
            if (bytes2(pair) != 0x8000 && bytes2(pair << 16) != 0x8000) ++valid;
        }
        for (uint256 i = 0; i < 5; ++i) {
            VM.assertLe((member(i).rewards + member(i).debt) * valid, 2 * uint256(REWARD));
        }
        VM.assertLe(BUDGET - federation.budget(), REWARD);
    }

    function test_byChoicePayFollowsWeight() external {
        byWeight = true;
        start(5);
        playRound(sheet([int16(20_000), 10_000, 5000, 0, -5000]), "model");
        VM.assertEq(member(4).rewards, REWARD / 5);
    }

    function test_ownScoreIsIgnoredAndTheMedianOfFourIsTheMiddleTwo() external {
        int16[5] memory given = [int16(32_767), 100, 1000, 3000, 30_000];
        submitAll(5);
        for (uint256 i = 0; i < 5; ++i) {
            commit(i, sheet([given[i], 0, 0, 0, 0]));
        }
        for (uint256 i = 0; i < 5; ++i) {
            reveal(i, sheet([given[i], 0, 0, 0, 0]));
        }
        attestUntilSettled("model");
        VM.assertEq(member(0).rewards, uint256(2000) * 1e9 / 32_767);
    }

    function test_updateThatOnlyAMinorityGotIsNotPaid() external {
        submitAll(5);
        for (uint256 step = 0; step < 10; ++step) {
            bytes memory scores = sheet([step % 5 < 2 ? int16(9000) : MISSING, 1, 1, 1, 1]);
            if (step < 5) commit(step, scores);
            else reveal(step - 5, scores);
        }
        attestUntilSettled("model");
        VM.assertEq(member(0).rewards, 0);
        VM.assertEq(member(0).reputation, 3750);
    }

    function test_withheldRevealIsSlashedAndTheRoundGoesOn() external {
        submitAll(5);
        commitAll(even(5, 1000));
        for (uint256 i = 0; i < 4; ++i) {
            reveal(i, even(5, 1000));
        }
        timeOut();
        expectStage(Phase.Attest, 1, 1);
        VM.assertEq(profile(4).stake, STAKE - PENALTY);
        VM.assertEq(federation.budget(), BUDGET + PENALTY);
    }

    function test_revealMustMatchItsCommitment() external {
        submitAll(5);
        commitAll(even(5, 1000));
        VM.expectPartialRevert(CommitmentMismatch.selector);
        as_(0).reveal(1, even(5, 1001), salt(0, 1));
    }

    function test_nobodyActsTwiceEarlyOrInAnotherAttempt() external {
        as_(0).submit(1, "update");
        VM.expectPartialRevert(NotDue.selector);
        as_(0).submit(1, "another");
        VM.expectPartialRevert(WrongPhase.selector);
        as_(1).submit(2, "update");
        VM.expectPartialRevert(WrongPhase.selector);
        as_(1).attest(1, "model", 0);
        VM.expectPartialRevert(TooEarly.selector);
        federation.advance();
    }

    function test_roundWithoutAMajorityOfCommitmentsIsVoidAndCostsNoStake() external {
        submitAll(5);
        commit(0, even(5, 1000));
        commit(1, even(5, 1000));
        timeOut();
        expectStage(Phase.Submit, 1, 2);
        VM.assertEq(federation.budget(), BUDGET);
    }

    function test_splitAttestationsVoidTheRoundAndPayNothing() external {
        submitAll(5);
        commitAll(even(5, 1000));
        revealAll(even(5, 1000));
        for (uint256 i = 0; i < 5; ++i) {
            attest(i, bytes32(i / 2 + 1));
        }
        expectStage(Phase.Submit, 1, 2);
        VM.assertEq(federation.model(), FIRST);
        VM.assertEq(member(0).rewards, 0);
        VM.assertEq(member(0).reputation, 5000);
    }

    function test_withFewerThanFourMembersPayFollowsWeight() external {
        start(2);
        playRound(even(2, -1000), "model");
        VM.assertEq(member(0).rewards, REWARD / 2);
    }

    function test_majorityOfMembersReverts() external {
        playRound(even(5, 1000), "bad");
        as_(0).voteRevert(FIRST, "first digest");
        as_(0).voteRevert(FIRST, "first digest");
        as_(1).voteRevert(FIRST, "first digest");
        VM.assertEq(federation.model(), "bad");
        as_(2).voteRevert(FIRST, "first digest");
        VM.assertEq(federation.model(), FIRST);
        expectStage(Phase.Submit, 2, 3);
    }

    function test_voteOfAMemberWhoLeftDoesNotCount() external {
        playRound(even(5, 1000), "good");
        as_(0).voteRevert(FIRST, 0);
        as_(0).leaveFederation();
        as_(1).voteRevert(FIRST, 0);
        as_(1).leaveFederation();
        as_(2).voteRevert(FIRST, 0);
        VM.assertEq(federation.model(), "good");
    }
}
