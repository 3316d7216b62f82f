// SPDX-License-Identifier: Apache-2.0
pragma solidity ^0.8.28;

import {IFederation} from "../src/IFederation.sol";
import {Bitmap} from "../src/libraries/Bitmap.sol";
import {Lottery} from "../src/libraries/Lottery.sol";
import {Base} from "./Base.sol";

contract LotteryTest is Base {
    Lottery.Table private table;
    IFederation.Member[1024] private members;
    uint256[4] private eligible;

    function testFuzz_drawsAsAWalkOverTheTicketsWould(bytes32 seed, uint16 size) external {
        uint256[] memory weights = new uint256[](size % 300 + 1);
        (uint256 tickets, uint256 listed) = (0, 0);
        for (uint256 i = 0; i < weights.length; ++i) {
            members[i].weight = uint32(uint256(keccak256(abi.encode(i, seed))) % 9 + 1);
            Bitmap.put(eligible, i, true);
        }
        Lottery.sync(table, eligible, members, weights.length);
        for (uint256 i = 0; i < weights.length; ++i) {
            if ((uint256(seed) >> (i % 256)) & 3 == 0) {
                Bitmap.put(eligible, i, false);
            } else {
                tickets += weights[i] = members[i].weight;
                ++listed;
            }
        }
        Lottery.sync(table, eligible, members, weights.length);
        uint16[] memory drawn =
            Lottery.draw(table, members, weights.length, seed, listed < 15 ? listed : 15);
        for (uint256 seat = 0; seat < drawn.length; ++seat) {
            uint256 ticket = uint256(keccak256(abi.encode(seed, seat))) % tickets;
            uint256 id = 0;
            for (; ticket >= weights[id]; ++id) {
                ticket -= weights[id];
            }
            VM.assertEq(drawn[seat], id);
            tickets -= weights[id];
            weights[id] = 0;
        }
    }

    function testFuzz_samplesExactlyAsManyOfTheSet(uint256 word, bytes32 seed, uint8 count)
        external
        pure
    {
        uint256[4] memory set = [word >> 200, 0, word << 200, word & 0xff];
        uint256[4] memory chosen = Lottery.sample(set, seed, count);
        VM.assertEq(Bitmap.size(chosen), count < Bitmap.size(set) ? count : Bitmap.size(set));
        for (uint256 index = 0; index < 4; ++index) {
            VM.assertEq(chosen[index] & ~set[index], 0);
        }
    }
}
