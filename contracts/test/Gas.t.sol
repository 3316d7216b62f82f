// SPDX-License-Identifier: Apache-2.0
pragma solidity ^0.8.28;

import {Base} from "./Base.sol";

/// @dev Holds the calls that close a phase to the gas limit that `round_gas` gives peers.
contract GasTest is Base {
    uint256 private limit;

    function test_theContractFitsOnAnyChain() external {
        deploy();
        VM.assertLe(address(federation).code.length, 24_576);
    }

    function test_smallestFederation() external {
        playMetered(2);
    }

    function test_largestCommittee() external {
        (rules.committee, rules.trainers, rules.usesSelector) = (15, 15, true);
        playMetered(15);
    }

    function test_largestFederation() external {
        playMetered(1024);
    }

    function test_largestAppeal() external {
        prepare(31);
        register(31);
        commitAndReveal(5, 31);
        send(who(validator(0)), abi.encodeCall(federation.appeal, (1)));
        settleMetered(31);
    }

    function test_largestFederationGoesDormantAtOnce() external {
        prepare(1024);
        for (uint256 miss = 0; miss < 2; ++miss) {
            VM.warp(federation.clock().deadline + 1);
            send(address(this), abi.encodeCall(federation.advance, ()));
        }
        VM.assertTrue(member(1023).status == Status.Dormant);
    }

    function test_allButOneWithholdTheSeed() external {
        found(32);
        limit = 500_000 + 90_000 * 31 + 25_000 * 32;
        commitSeeds(32);
        as_(0).revealSeed(salt(0));
        VM.warp(federation.clock().deadline + 1);
        send(address(this), abi.encodeCall(federation.advance, ()));
    }

    function prepare(uint16 members) private {
        limit = 500_000 + 90_000 * uint256(members < 31 ? members : 31) + 25_000 * uint256(members);
        if (limit > 2 ** 24) limit = 2 ** 24;
        start(members);
    }

    function playMetered(uint16 members) private {
        prepare(members);
        for (uint256 first = 0; first < members; first += 768) {
            Signed[] memory batch = updates(first, first + 768 < members ? first + 768 : members);
            send(address(this), abi.encodeCall(federation.register, (1, batch)));
        }
        settleMetered(members);
    }

    function settleMetered(uint256 count) private {
        Outcome memory outcome = outcomeOf(even(count));
        (bytes memory sheets, bytes32[2][] memory all) = agreement(outcome);
        send(address(this), abi.encodeCall(federation.settle, (attempt(), outcome, sheets, all)));
        VM.assertEq(federation.clock().round, 2);
    }

    function send(address sender, bytes memory data) private {
        VM.assertLe(data.length, 128_000);
        VM.cool(address(federation));
        VM.prank(sender);
        uint256 before = gasleft();
        (bool done,) = address(federation).call(data);
        uint256 used = before - gasleft() + 21_000 + 16 * data.length;
        emit log_named_uint("gas", used);
        VM.assertLe(used, limit);
        VM.assertTrue(done);
    }
}
