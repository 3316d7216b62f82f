// SPDX-License-Identifier: Apache-2.0
pragma solidity ^0.8.28;

import {Base} from "./Base.sol";

contract EndingTest is Base {
    function test_afterTheLastRoundEveryTokenComesOut() external {
        start(5);
        for (uint256 round = 1; round <= 5; ++round) {
            playRound(even(5, 4000), bytes32(round));
        }
        expectStage(Phase.Ended, 5, 5);
        for (uint256 i = 0; i < 5; ++i) {
            as_(i).claim();
            as_(i).claim();
            as_(i).leaveFederation();
            VM.assertEq(token.balanceOf(who(i)), STAKE + 5 * (uint256(4000) * 1e9 / 32_767));
        }
        federation.refund();
        VM.assertEq(token.balanceOf(address(federation)), 0);
    }

    function test_endsWhenTheBudgetCannotPayAnotherRound() external {
        Rules memory rules = defaults(5);
        rules.rounds = 100;
        deploy(rules);
        found(5);
        for (uint256 round = 1; round <= 5; ++round) {
            playRound(even(5, 8000), bytes32(round));
        }
        expectStage(Phase.Ended, 5, 5);
    }

    function test_anyoneEndsAnIdleFederationEvenMidReveal() external {
        start(5);
        submitAll(5);
        commitAll(even(5, 1));
        VM.warp(20_000);
        as_(99).advance();
        expectStage(Phase.Ended, 1, 1);
        as_(0).leaveFederation();
        VM.assertEq(token.balanceOf(who(0)), STAKE);
    }

    function test_ownerCannotTakeTheBudgetBackEarly() external {
        start(5);
        VM.expectPartialRevert(WrongPhase.selector);
        federation.refund();
    }
}
