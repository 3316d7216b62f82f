// SPDX-License-Identifier: Apache-2.0
pragma solidity ^0.8.28;

import {IFederation} from "../src/IFederation.sol";
import {Bitmap} from "../src/libraries/Bitmap.sol";
import {Lottery} from "../src/libraries/Lottery.sol";
import {Base} from "./Base.sol";

contract LotteryTest is Base {
    Lottery.Table private table;
    IFederation.Member[] private members;
    uint256[4] private eligible;

    function testFuzz_drawsAsAWalkOverTheTicketsWould(bytes32 seed, uint16 size) external {
        uint256[] memory weights = new uint256[](size % 300 + 1);
        (uint256 tickets, uint256 listed) = (0, 0);
        for (uint256 i = 0; i < weights.length; ++i) {
            members.push().weight = uint32(uint256(keccak256(abi.encode(i, seed))) % 9 + 1);
            Bitmap.put(eligible, i, true);
        }
        Lottery.sync(table, eligible, members);
        for (uint256 i = 0; i < weights.length; ++i) {
            if ((uint256(seed) >> (i % 256)) & 3 == 0) {
                Bitmap.put(eligible, i, false);
            } else {
                tickets += weights[i] = members[i].weight;
                ++listed;
            }
        }
        Lottery.sync(table, eligible, members);
        uint16[] memory drawn = Lottery.draw(table, members, seed, listed < 15 ? listed : 15);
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
}
