// SPDX-License-Identifier: Apache-2.0
pragma solidity ^0.8.28;

import {Base} from "./Base.sol";

/// @dev Twenty members, of whom the last eight are a bloc that knows every committee in advance.
contract DrawTest is Base {
    uint256 private constant BLOC = 0xff000;
    uint256 private constant ROUNDS = 10_000;

    bytes32 private seed;
    bool private unequal;

    function weightOf(uint256 i) internal view override returns (uint32) {
        return unequal ? uint32(1 + uint256(salt(i + 99)) % 1000) : 100;
    }

    function begin(uint24 rounds) private {
        (rules.rounds, rules.trainers, rules.idleSeconds) = (rounds, 1, 1e9);
        start(20);
        for (uint256 i = 0; i < 20; ++i) {
            seed ^= keccak256(abi.encode(i, salt(i)));
        }
    }

    function test_aBlocThatStallsLeavesAndRejoinsCapturesNoMoreThanItsLuck() external {
        begin(uint24(ROUNDS));
        (uint256 lucky, uint256 captured) = play(ROUNDS);
        emit log_named_uint("rounds whose first five are all of the bloc", lucky);
        emit log_named_uint("rounds captured", captured);
        // The odds that `create` prints give 36.1 rounds, with a deviation of 6.
        VM.assertTrue(18 < lucky && lucky < 54);
        VM.assertTrue(captured != 0);
    }

    function test_unequalWeightsGiveItNoLeverEither() external {
        unequal = true;
        begin(300);
        play(300);
    }

    function test_heavierMembersValidateMoreOften() external {
        unequal = true;
        begin(1);
        uint256[20] memory turns;
        for (uint256 round = 1; round <= 500; ++round) {
            uint256 first = this.firstFive(round);
            for (uint256 i = 0; i < 20; ++i) {
                turns[i] += first >> i & 1;
            }
        }
        uint256 total = 0;
        for (uint256 i = 0; i < 20; ++i) {
            total += weightOf(i);
        }
        VM.assertEq(sitting(), this.firstFive(1));
        for (uint256 i = 0; i < 20; ++i) {
            uint256 due = 2500 * uint256(weightOf(i)) / total;
            VM.assertTrue(turns[i] < due + 40 && due < turns[i] + 40);
        }
    }

    function play(uint256 rounds) private returns (uint256 lucky, uint256 captured) {
        for (uint256 round = 1; round <= rounds; ++round) {
            (bool isLucky, bool isCaptured) = this.playOne(round);
            if (isLucky) ++lucky;
            if (isCaptured) ++captured;
        }
    }

    /// @dev With four of five places the bloc stalls. With three it leaves, which also has the
    /// committee drawn again, and rejoins. In every attempt, each honest one of the five must sit.
    function playOne(uint256 round) external returns (bool isLucky, bool isCaptured) {
        uint256 five = this.firstFive(round);
        (uint256 honest, uint256 hostile) = (five & ~BLOC, ones(five & BLOC));
        uint256 leaving = hostile == 3 ? five & BLOC & ~(five & BLOC) + 1 : 0;
        Signed[] memory all = updates(0, 20);
        federation.register(attempt(), all);
        uint32 first = attempt();
        if (hostile == 4 || leaving != 0) {
            uint16[] memory ids = federation.committee();
            for (uint256 place = 0; place < ids.length; ++place) {
                if (leaving >> ids[place] & 1 != 0) as_(ids[place]).leaveFederation();
                else if (hostile == 3 || BLOC >> ids[place] & 1 == 0) commit(ids[place], 1);
            }
            if (attempt() == first && federation.clock().phase == Phase.Score) timeOut();
            if (federation.clock().phase == Phase.Reveal) revealAndAttest();
            for (uint256 i = 12; i < 20; ++i) {
                if (member(i).status == Status.Left) as_(i).join("");
                if (member(i).status == Status.Dormant) as_(i).reportBack("");
            }
        }
        if (federation.clock().phase != Phase.Score) return (honest == 0, false);
        VM.assertEq(sitting() & honest, honest);
        (isLucky, isCaptured) = (honest == 0, sitting() & ~BLOC == 0);
        settle(outcomeOf(even(1)));
    }

    function revealAndAttest() private {
        uint16[] memory ids = federation.committee();
        for (uint256 step = 0; step < 10; ++step) {
            if (step < 5) reveal(ids[step], 1);
            else attest(step - 5, outcomeOf(even(1)));
        }
    }

    function firstFive(uint256 round) external view returns (uint256 set) {
        bytes32 own = keccak256(abi.encode(seed, round, 0));
        uint256[20] memory keys;
        for (uint256 i = 0; i < 20; ++i) {
            keys[i] = (uint256(keccak256(abi.encode(own, i))) >> 128) / weightOf(i);
        }
        for (uint256 place = 0; place < 5; ++place) {
            uint256 best = 0;
            for (uint256 i = 1; i < 20; ++i) {
                if (keys[i] < keys[best]) best = i;
            }
            (set, keys[best]) = (set | 1 << best, type(uint256).max);
        }
    }

    function ones(uint256 set) private pure returns (uint256 count) {
        for (; set != 0; set &= set - 1) {
            ++count;
        }
    }
}
