// SPDX-License-Identifier: Apache-2.0
pragma solidity ^0.8.28;

import {Base} from "./Base.sol";

contract SeedTest is Base {
    function test_aWithholderIsBarredAndPaysTheOthersNotTheOwner() external {
        found(6);
        commitSeeds(6);
        for (uint256 i = 1; i < 6; ++i) {
            as_(i).revealSeed(salt(i));
        }
        VM.expectPartialRevert(RevealDue.selector);
        as_(0).leaveFederation();
        timeOut();
        VM.assertEq(wallet(0).stake, STAKE - PENALTY);
        VM.assertEq(standing(1).rewards, PENALTY / 5);
        VM.assertEq(federation.budget(), 5 * REWARD);
        for (uint256 round = 0; round < 4; ++round) {
            VM.assertEq(sitting(), 0x3e);
            playRound(even(6));
        }
    }

    function test_aFounderWhoIsDownLosesNothing() external {
        found(4);
        commitSeeds(3);
        timeOut();
        for (uint256 i = 0; i < 3; ++i) {
            as_(i).revealSeed(salt(i));
        }
        expectStage(Phase.Submit, 1, 1);
        VM.assertEq(wallet(3).stake, STAKE);
    }

    function test_aMinorityCannotMakeTheSeedAlone() external {
        found(4);
        commitSeeds(2);
        timeOut();
        expectStage(Phase.Seed, 1, 0);
    }

    function test_aSaltMustOpenItsCommitment() external {
        found(2);
        commitSeeds(2);
        VM.expectPartialRevert(CommitmentMismatch.selector);
        as_(0).revealSeed("another");
    }

    function test_anAdmissionMakesANewSeedButLeavingAndRejoiningDoesNot() external {
        start(4);
        register(4);
        as_(0).leaveFederation();
        as_(0).join("");
        admit(4);
        settle(outcomeOf(even(4)));
        expectStage(Phase.Seed, 2, 1);
        as_(4).join("");
        makeSeed(4);
        VM.assertEq(sitting(), 31);
        as_(0).leaveFederation();
        as_(0).join("");
        federation.register(2, updates(1, 5));
        settle(outcomeOf(even(4)));
        expectStage(Phase.Submit, 3, 3);
    }
}
