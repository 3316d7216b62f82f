// SPDX-License-Identifier: Apache-2.0
pragma solidity ^0.8.28;

import {Base} from "./Base.sol";

/// @dev Eight members, of whom three train.
contract SlateTest is Base {
    uint256 private constant LAST_THREE = 0xe0;

    function setUp() external {
        (trainers, steered) = (3, true);
        start(8);
        hear();
    }

    function test_theNamedTrainNextAndAnUnpaidRoundMovesOnlyReputation() external {
        nameAll(LAST_THREE, true);
        (uint96 budget, Member memory before) = (federation.budget(), member(7));
        VM.assertLe(budget, BUDGET - 1);
        VM.assertEq(hear(), LAST_THREE);
        nameAll(LAST_THREE, false);
        VM.assertEq(federation.budget(), budget);
        VM.assertLe(before.reputation + 1, member(7).reputation);
        hear();
        nameAll(LAST_THREE, false);
        VM.assertLe(before.rewards + 1, member(7).rewards);
    }

    function test_aVoidAttemptIsDrawnByChanceAndStaysUnpaid() external {
        nameAll(0, true);
        uint96 budget = federation.budget();
        timeOut();
        expectStage(Phase.Submit, 2, 3);
        VM.assertEq(federation.clock().waiting, 3);
        hear();
        nameAll(LAST_THREE, false);
        VM.assertEq(federation.budget(), budget);
    }

    function test_anotherSlateIsAnAppealAndTheMajorityThenDecides() external {
        uint16[] memory seats = federation.committee();
        name(seats[0], 0x07, false);
        name(seats[1], 0x07, true);
        expectStage(Phase.Score, 1, 2);
        commitAll(even(3, 9000));
        revealAll(even(3, 9000));
        seats = federation.committee();
        for (uint256 seat = 0; seat < 8; ++seat) {
            name(seats[seat], seat < 3 ? 0x07 : LAST_THREE, false);
        }
        VM.assertEq(hear(), LAST_THREE);
    }

    function test_aSlateIsNeededAndHasNoMoreThanTheTrainers() external {
        uint16 seat = federation.committee()[0];
        VM.expectPartialRevert(WrongSlate.selector);
        as_(seat).attest(1, "model", "digest");
        VM.expectPartialRevert(WrongSlate.selector);
        as_(seat).attestAndName(1, "model", "digest", Slate([uint256(0x07), 0, 0, 1], false));
    }

    function test_onlyMembersDeclare() external {
        uint32 events = federation.clock().events;
        as_(0).declare("loss", "time");
        VM.assertEq(federation.clock().events, events + 1);
        VM.expectPartialRevert(NotAdmitted.selector);
        as_(8).declare("loss", "time");
    }

    /// @return authors A bit for each member who could submit.
    function hear() private returns (uint256 authors) {
        uint32 now_ = attempt();
        for (uint256 i = 0; i < 8; ++i) {
            try as_(i).submit(now_, "update") {
                authors |= 2 ** i;
            } catch {}
        }
        commitAll(even(3, 9000));
        revealAll(even(3, 9000));
    }

    function name(uint256 i, uint256 named, bool unpaid) private {
        uint32 now_ = attempt();
        as_(i).attestAndName(now_, "model", "digest", Slate([named, 0, 0, 0], unpaid));
    }

    function nameAll(uint256 named, bool unpaid) private {
        uint16[] memory seats = federation.committee();
        for (uint256 seat = 0; seat < seats.length; ++seat) {
            name(seats[seat], named, unpaid);
        }
    }
}
