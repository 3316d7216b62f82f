// SPDX-License-Identifier: Apache-2.0
pragma solidity ^0.8.28;

import {Base} from "./Base.sol";

/// @dev The steps on the chain, for validators who are silent or differ.
contract AttestTest is Base {
    function setUp() external {
        start(9);
        register(9);
    }

    function test_theFirstCommitteeMustBeUnanimous() external {
        commitAndReveal(5, 9);
        for (uint256 place = 0; place < 5; ++place) {
            expectStage(Phase.Attest, 1, 1);
            attest(place, outcomeOf(even(9)));
        }
        expectStage(Phase.Submit, 2, 2);
    }

    function test_aSilentValidatorIsReplacedAndTheOthersStay() external {
        (uint256 before, uint256 silent) = (sitting(), validator(4));
        for (uint256 place = 0; place < 4; ++place) {
            commit(validator(place), 9);
        }
        timeOut();
        expectStage(Phase.Score, 1, 2);
        VM.assertEq(federation.committee().length, 5);
        VM.assertEq(before & ~sitting(), 1 << silent);
        VM.assertEq(wallet(silent).stake, STAKE);
        settle(outcomeOf(even(9)));
        VM.assertEq(standing(silent).rewards, TRAINING / 9);
    }

    function test_onceNearlyAllAreBarredAMajorityOfEveryoneDecides() external {
        timeOut();
        VM.assertEq(federation.committee().length, 4);
        timeOut();
        VM.assertEq(sitting(), 511);
        commitAndReveal(5, 9);
        expectStage(Phase.Attest, 1, 3);
    }

    function test_aSheetMustOpenItsCommitment() external {
        for (uint256 place = 0; place < 5; ++place) {
            commit(validator(place), 9);
        }
        Sheet[] memory one = new Sheet[](1);
        one[0] = Sheet(uint16(validator(0)), new bytes(36), "another salt");
        VM.expectPartialRevert(CommitmentMismatch.selector);
        federation.reveal(1, one);
    }

    function test_aValidatorWhoCommittedTwiceLosesItsFee() external {
        uint256 copier = validator(2);
        (Signed memory first, Signed memory same) =
            (commitment(copier, "a guess")[0], commitment(copier, new bytes(36))[0]);
        commitAndReveal(5, 9);
        VM.expectPartialRevert(NoContradiction.selector);
        federation.expose(1, same);
        federation.expose(1, first);
        for (uint256 place = 0; place < 5; ++place) {
            attest(place, outcomeOf(even(9)));
        }
        VM.assertEq(standing(copier).rewards, TRAINING / 9);
    }

    function test_anotherOutcomeIsAnAppealWhichAMajorityDecides() external {
        commitAndReveal(5, 9);
        attest(0, outcomeOf(even(9)));
        Outcome memory other = outcomeOf(even(9));
        other.model = "other";
        attest(1, other);
        expectStage(Phase.Score, 1, 2);
        VM.assertEq(sitting(), 511);
        commitAndReveal(5, 9);
        uint256 last = validator(4);
        VM.expectPartialRevert(NoAppeal.selector);
        as_(last).appeal(2);
        for (uint256 place = 0; place < 5; ++place) {
            attest(place, other);
        }
        VM.assertEq(federation.model(), "other");
    }

    function test_aGroundlessAppealCostsTheRoundsPayAndNoStake() external {
        commitAndReveal(5, 9);
        uint256 appellant = validator(3);
        as_(appellant).appeal(1);
        Outcome memory outcome = outcomeOf(even(9));
        (outcome.groundlessAppeal, outcome.unpaidValidators) = (true, 8);
        settle(outcome);
        VM.assertEq(standing(appellant).rewards, 0);
        VM.assertEq(wallet(appellant).stake, STAKE);
    }

    function test_aFinalCommitteeWithNoMajorityVoidsTheRound() external {
        start(4);
        register(4);
        commitAndReveal(4, 4);
        for (uint256 place = 0; place < 4; ++place) {
            Outcome memory outcome = outcomeOf(even(4));
            outcome.model = bytes32(place / 2);
            attest(place, outcome);
        }
        expectStage(Phase.Submit, 1, 2);
        VM.assertEq(federation.model(), FIRST);
    }
}
