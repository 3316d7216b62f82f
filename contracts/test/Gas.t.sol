// SPDX-License-Identifier: Apache-2.0
pragma solidity ^0.8.28;

import {Base} from "./Base.sol";

/// @dev Holds the calls that close a phase to the gas limit that `round_gas` gives peers.
contract GasTest is Base {
    uint256 private limit;

    modifier metered() {
        VM.cool(address(federation));
        uint256 before = gasleft();
        _;
        // A transaction also pays its base cost and its calldata.
        VM.assertLe(before - gasleft() + 100_000, limit);
    }

    function test_smallestFederation() external {
        closeEveryPhase(5, 5);
    }

    function test_largestCommittee() external {
        closeEveryPhase(315, 15);
    }

    function test_smallestCommittee() external {
        closeEveryPhase(857, 3);
    }

    function test_noMoreMembersThanCanBeJudged() external {
        prepare(315, 15);
        VM.expectPartialRevert(TooManyMembers.selector);
        federation.admit(who(315), 1, "one too many");
    }

    function test_largestFederation() external {
        closeEveryPhase(666, 5);
    }

    function test_smallestSteeredFederation() external {
        (trainers, steered) = (5, true);
        closeEveryPhase(5, 5);
    }

    function test_mostMembersWithMostTrainers() external {
        trainers = 666;
        prepare(1024, 5);
        setLimit(666, 5);
        uint32 now_ = attempt();
        for (uint256 i = 0; i < 1024; ++i) {
            try as_(i).submit(now_, "update") {} catch {}
        }
        VM.assertEq(federation.clock().updates, 666);
        hear(666, 5);
        VM.assertEq(federation.clock().waiting, 666);
    }

    function test_nearlyEveryoneJoinsWhileTheLotteryIsFrozen() external {
        trainers = 5;
        prepare(5, 5);
        submitAll(5);
        for (uint256 i = 5; i < 1024; ++i) {
            admit(i);
            join(i);
        }
        setLimit(5, 5);
        limit += 12_000 * 1019;
        hear(5, 5);
        expectStage(Phase.Submit, 2, 2);
    }

    function test_largestAppeal() external {
        prepare(125, 5);
        submitAll(125);
        commitAll(even(125, 1));
        revealAll(even(125, 1));
        meteredAppeal(federation.committee()[0]);
        setLimit(125, 31);
        hear(125, 31);
        expectStage(Phase.Submit, 2, 3);
    }

    function test_largestFederationGoesDormantAtOnce() external {
        prepare(666, 5);
        meteredTimeOut();
        meteredTimeOut();
        VM.assertEq(federation.clock().waiting, 0);
    }

    function setLimit(uint256 members, uint256 seats) private {
        limit = 500_000 + 40_000 * (members < 31 ? members : 31) + members
            * (12_000 + 3000 * seats + 25 * seats ** 2);
        if (limit > 2 ** 24) limit = 2 ** 24;
    }

    function prepare(uint16 members, uint8 seats) private {
        setLimit(members, seats);
        Rules memory rules = defaults(members);
        rules.committee = seats;
        deploy(rules);
        found(members);
    }

    function closeEveryPhase(uint16 members, uint8 seats) private {
        prepare(members, seats);
        submitAll(members);
        hear(members, seats);
        expectStage(Phase.Submit, 2, 2);
    }

    function hear(uint16 members, uint8 seats) private {
        uint16[] memory drawn = federation.committee();
        VM.assertEq(drawn.length, seats);
        bytes[] memory sheets = new bytes[](seats);
        for (uint8 seat = 0; seat < seats; ++seat) {
            sheets[seat] = even(members, 30 - int16(uint16(seat))); // The slowest to sort.
            commit(drawn[seat], sheets[seat]);
        }
        for (uint256 seat = 0; seat < seats; ++seat) {
            meteredReveal(drawn[seat], sheets[seat]);
        }
        for (uint256 seat = 0; federation.clock().phase == Phase.Attest; ++seat) {
            meteredAttest(drawn[seat]);
        }
    }

    function meteredReveal(uint256 i, bytes memory scores) private metered {
        reveal(i, scores);
    }

    function meteredAttest(uint256 i) private metered {
        attest(i, "model");
    }

    function meteredAppeal(uint256 i) private metered {
        as_(i).appeal(1);
    }

    function meteredTimeOut() private metered {
        timeOut();
    }
}
