// SPDX-License-Identifier: Apache-2.0
pragma solidity ^0.8.28;

import {Bitmap} from "./Bitmap.sol";
import {IFederation} from "../IFederation.sol";

/// @notice Who validates and who trains.
/// @dev Each draw takes the first eligible members of a sequence that does not depend on who is
/// eligible. So a member who leaves or stalls gives up its own place, and moves nobody ahead of
/// an honest member.
library Draw {
    uint256 private constant BARRED = 1 << 255;

    /// @notice Sequential Poisson sampling (Ohlsson, 1998): members queue by a uniform number
    /// divided by their weight. Those who are barred go to the back.
    /// @return first The first `count` in the queue.
    /// @return unbarred How many of them are not barred.
    function validators(
        uint16[] memory eligible,
        uint32[1024] storage weights,
        IFederation.Member[1024] storage members,
        bytes32 seed,
        uint256 round,
        uint256 count
    ) internal view returns (uint16[] memory first, uint256 unbarred) {
        uint256[] memory keys = new uint256[](count);
        uint256 held = 0;
        unchecked {
            for (uint256 i = 0; i < eligible.length; ++i) {
                uint256 id = eligible[i];
                uint256 key = (_random(seed, id) >> 128) / weights[id] << 16 | id;
                if (held == count && key > keys[count - 1]) continue;
                if (members[id].barredUntil > round) key |= BARRED;
                uint256 place = held < count ? held++ : count;
                for (; place != 0 && keys[place - 1] > key; --place) {
                    if (place < count) keys[place] = keys[place - 1];
                }
                if (place < count) keys[place] = key;
            }
        }
        first = new uint16[](count);
        for (uint256 place = 0; place < count; ++place) {
            // forge-lint: disable-next-line(unsafe-typecast) The key ends in the member's number.
            first[place] = uint16(keys[place]);
            if (keys[place] < BARRED) ++unbarred;
        }
    }

    /// @param roster All eligible members have lower numbers.
    /// @return chosen `count` of the eligible, each as likely as any other; or all, if fewer.
    function trainers(uint256[4] memory eligible, uint256 roster, bytes32 seed, uint256 count)
        internal
        pure
        returns (uint256[4] memory chosen)
    {
        if (Bitmap.size(eligible) <= count) return eligible;
        unchecked {
            for (uint256 i = 0; count != 0; ++i) {
                // The seed is made by commit and reveal.
                // slither-disable-next-line weak-prng
                uint256 id = _random(seed, i) % roster;
                if (!Bitmap.contains(eligible, id) || Bitmap.contains(chosen, id)) continue;
                Bitmap.insert(chosen, id);
                --count;
            }
        }
    }

    function _random(bytes32 seed, uint256 index) private pure returns (uint256 value) {
        assembly ("memory-safe") {
            mstore(0, seed)
            mstore(32, index)
            value := keccak256(0, 64)
        }
    }
}
