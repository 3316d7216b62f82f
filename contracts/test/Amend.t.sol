// SPDX-License-Identifier: Apache-2.0
pragma solidity ^0.8.28;

import {Governance} from "../src/Governance.sol";
import {Base} from "./Base.sol";

contract AmendTest is Base {
    uint32 private firstWeight = 100;

    function weightOf(uint256 i) internal view override returns (uint32) {
        return i == 0 ? firstWeight : 100;
    }

    function about(Change change, uint256 i, uint32 amount)
        private
        view
        returns (Amendment memory)
    {
        return Amendment(change, who(i), address(0xbeef), amount, "");
    }

    function vote(uint256 i, bool inFavour) private {
        VM.prank(who(i));
        governance().vote(0, inFavour);
    }

    function statusOf(address account) private view returns (Status) {
        (,, Member memory member) = federation.memberOf(account);
        return member.status;
    }

    function playRound(uint16 members) private {
        register(members);
        settle(outcomeOf(even(members)));
    }

    function test_afterTheStartTheOwnerAloneAdmitsAndEnactsNothing() external {
        start(4);
        VM.expectPartialRevert(NeedsVote.selector);
        governance().admit(address(1), 1e6, "a puppet");
        governance().propose(Amendment(Change.Admit, address(1), address(0), 1e6, ""), "");
        VM.expectPartialRevert(NotAdmitted.selector);
        governance().vote(0, true);
        VM.expectPartialRevert(WrongPhase.selector);
        governance().enact();
        bytes[] memory calls = new bytes[](1);
        calls[0] = abi.encodeCall(Governance.enact, ());
        VM.expectPartialRevert(WrongPhase.selector);
        governance().multicall(calls);
        playRound(4);
        VM.expectPartialRevert(NotAdmitted.selector);
        federation.memberOf(address(1));
    }

    function test_itTakesMostMembersAndMostOfTheWeight() external {
        firstWeight = 400;
        start(4);
        governance().propose(about(Change.End, 0, 0), "");
        vote(0, true);
        vote(1, true);
        vote(0, false);
        vote(2, true);
        vote(3, true);
        expectStage(Phase.Submit, 1, 1);
        vote(0, true);
        expectStage(Phase.Ended, 1, 1);
        federation.refund();
        VM.assertEq(token.balanceOf(address(federation)), 4 * STAKE);
        VM.expectPartialRevert(WrongPhase.selector);
        governance().propose(about(Change.Rounds, 0, 1), "");
    }

    function test_whoeverJoinsFirstOrLeavesLastDecidesNothing() external {
        (rules.rounds, rules.minMembers) = (1, 4);
        deploy();
        for (uint256 i = 0; i < 4; ++i) {
            admit(i);
            as_(i).join("");
            if (i != 1) continue;
            VM.expectPartialRevert(NotTheOwners.selector);
            VM.prank(who(0));
            governance().propose(Amendment(Change.Admit, address(1), address(0), 1e6, ""), "");
        }
        makeSeed(4);
        governance().propose(about(Change.ReplaceKey, 3, 0), "");
        playRound(4);
        as_(3).leaveFederation();
        as_(2).leaveFederation();
        vote(0, true);
        vote(1, true);
        as_(3).claim();
    }

    function test_theOwnerCanCallItOffBeforeTheStart() external {
        deploy();
        governance().propose(Amendment(Change.End, address(0), address(0), 0, ""), "");
        federation.refund();
        VM.assertEq(token.balanceOf(address(federation)), 0);
    }

    function test_aProposalExpires() external {
        start(4);
        governance().propose(about(Change.End, 0, 0), "");
        VM.warp(block.timestamp + rules.idleSeconds + 1);
        VM.expectPartialRevert(NotOpen.selector);
        vote(0, true);
    }

    function test_aRemovedMemberFinishesTheRoundKeepsItsTokensAndStaysOut() external {
        start(4);
        pass(about(Change.Remove, 3, 0));
        VM.assertEq(votes, 2);
        playRound(4);
        VM.assertEq(sitting(), 7);
        VM.expectPartialRevert(WrongStatus.selector);
        as_(3).reportBack("");
        as_(3).claim();
        as_(3).leaveFederation();
        VM.assertLe(STAKE + TRAINING / 4, token.balanceOf(who(3)));
        VM.expectPartialRevert(WrongStatus.selector);
        as_(3).leaveFederation();
        VM.expectPartialRevert(WrongStatus.selector);
        as_(3).join("");
    }

    function test_aVoteCannotGiveAnActiveMembersStakeToAnotherKey() external {
        start(4);
        pass(about(Change.ReplaceKey, 3, 0));
        playRound(4);
        VM.assertTrue(statusOf(who(3)) == Status.Active);
        VM.expectPartialRevert(NotAdmitted.selector);
        federation.memberOf(address(0xbeef));
    }

    function test_aNewKeyKeepsTheStakeAndTheRewards() external {
        start(4);
        VM.prank(who(3));
        governance().propose(about(Change.ReplaceKey, 3, 0), "");
        vote(0, true);
        vote(1, true);
        playRound(4);
        VM.expectPartialRevert(NotAdmitted.selector);
        as_(3).claim();
        VM.prank(address(0xbeef));
        federation.claim();
        VM.prank(address(0xbeef));
        federation.leaveFederation();
        VM.assertLe(STAKE + TRAINING / 4, token.balanceOf(address(0xbeef)));
    }

    function test_whatNoLongerAppliesLapsesAndTheRoundStillSettles() external {
        start(5);
        pass(about(Change.Remove, 4, 0));
        pass(about(Change.Weight, 4, 7));
        pass(about(Change.Remove, 4, 0));
        playRound(5);
        expectStage(Phase.Submit, 2, 2);
    }

    function test_aFinishedFederationGoesOnWithMoreRoundsAndBudget() external {
        rules.rounds = 1;
        start(4);
        playRound(4);
        federation.refund();
        pass(about(Change.Rounds, 0, 1));
        VM.expectPartialRevert(WrongPhase.selector);
        federation.advance();
        federation.fund(REWARD);
        federation.advance();
        playRound(4);
        expectStage(Phase.Ended, 2, 2);
    }
}
