// SPDX-License-Identifier: Apache-2.0
pragma solidity ^0.8.28;

import {Base} from "./Base.sol";

contract QuorumTest is Base {
    function setUp() external {
        rules.quorum = 5000;
        start(8);
    }

    function testAQuorumClosesSubmissionAndStragglersMissNothing() external {
        for (uint256 round = 1; round < 4; ++round) {
            register(3);
            expectStage(Phase.Submit, round, round);
            federation.register(attempt(), updates(3, 4));
            expectStage(Phase.Score, round, round);
            settle(outcomeOf(even(4)));
        }
        VM.assertEq(member(7).misses, 0);
        federation.register(attempt(), updates(4, 8));
        settle(outcomeOf(even(4)));
        VM.assertLe(TRAINING / 5, standing(7).rewards);
    }

    function testMembersWithoutReputationDoNotCount() external {
        playRound(scored([int16(-9000), -9000, 9000, 9000, 9000]));
        VM.assertEq(standing(0).reputation + standing(1).reputation, 0);
        register(4);
        expectStage(Phase.Submit, 2, 2);
        federation.register(attempt(), updates(4, 5));
        expectStage(Phase.Score, 2, 2);
    }

    function testBelowTheQuorumAbsenteesMissTheDeadline() external {
        register(3);
        timeOut();
        VM.assertEq(member(7).misses, 1);
    }

    function testARetryWaitsForEveryone() external {
        playRound(scored([MISSING, MISSING, MISSING, MISSING, MISSING]));
        register(7);
        expectStage(Phase.Submit, 1, 2);
    }
}
