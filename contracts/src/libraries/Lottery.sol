// SPDX-License-Identifier: Apache-2.0
pragma solidity ^0.8.28;

import {Bitmap} from "./Bitmap.sol";
import {IFederation} from "../IFederation.sol";

/// @notice Draws members by weight, without replacement, in logarithmic time (a Fenwick tree).
library Lottery {
    struct Table {
        uint256 size;
        uint256[4] listed;
        uint32[1025] sums;
    }

    /// @dev A member's run of tickets.
    struct Span {
        uint256 start;
        uint256 length;
    }

    /// @notice Makes the table list exactly the `eligible`. A member's weight never changes.
    function sync(
        Table storage table,
        uint256[4] storage eligible,
        IFederation.Member[1024] storage members,
        uint256 admitted
    ) internal {
        // Memory starts as zeros.
        // slither-disable-next-line uninitialized-local
        uint256[4] memory changed;
        for (uint256 word = 0; word * 256 < admitted; ++word) {
            changed[word] = table.listed[word] ^ eligible[word];
            table.listed[word] = eligible[word];
        }
        uint16[] memory ids = Bitmap.list(changed);
        for (uint256 i = 0; i < ids.length; ++i) {
            uint32 weight = members[ids[i]].weight;
            bool add = Bitmap.has(eligible, ids[i]);
            table.size = add ? table.size + 1 : table.size - 1;
            for (
                uint256 index = uint256(ids[i]) + 1;
                index <= Bitmap.CAPACITY;
                index += index & (~index + 1)
            ) {
                table.sums[index] = add ? table.sums[index] + weight : table.sums[index] - weight;
            }
        }
    }

    /// @param seats At most the number of listed members.
    function draw(
        Table storage table,
        IFederation.Member[1024] storage members,
        uint256 admitted,
        bytes32 seed,
        uint256 seats
    ) internal view returns (uint16[] memory drawn) {
        drawn = new uint16[](seats);
        Span[] memory taken = new Span[](seats); // Sorted by start.
        uint256 tickets = table.sums[Bitmap.CAPACITY];
        for (uint256 seat = 0; seat < seats; ++seat) {
            uint256 ticket = uint256(keccak256(abi.encode(seed, seat))) % tickets;
            uint256 rank = 0;
            for (; rank < seat && taken[rank].start <= ticket; ++rank) {
                ticket += taken[rank].length;
            }
            for (uint256 later = seat; later > rank; --later) {
                taken[later] = taken[later - 1];
            }
            (uint16 id, uint256 start) = _holder(table, ticket, admitted);
            taken[rank] = Span({start: start, length: members[id].weight});
            tickets -= taken[rank].length;
            drawn[seat] = id;
        }
    }

    /// @return chosen `count` of the set, or all of a smaller one, each as likely as any other.
    function sample(uint256[4] memory set, bytes32 seed, uint256 count)
        internal
        pure
        returns (uint256[4] memory chosen)
    {
        uint16[] memory ids = Bitmap.list(set);
        if (ids.length <= count) return set;
        unchecked {
            for (uint256 left = ids.length; left > ids.length - count; --left) {
                uint256 place = uint256(keccak256(abi.encode(~seed, left))) % left;
                chosen[ids[place] >> 8] |= Bitmap.bit(ids[place] & 255);
                ids[place] = ids[left - 1];
            }
        }
    }

    function _holder(Table storage table, uint256 ticket, uint256 members)
        private
        view
        returns (uint16 id, uint256 start)
    {
        unchecked {
            for (uint16 step = members > 32 ? 512 : 16; step != 0; step >>= 1) {
                if (id + step >= members) continue;
                uint256 end = start + table.sums[id + step];
                if (end <= ticket) (id, start) = (id + step, end);
            }
        }
    }
}
