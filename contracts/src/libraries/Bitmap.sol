// SPDX-License-Identifier: Apache-2.0
pragma solidity ^0.8.28;

/// @notice Sets of up to 1,024 member numbers.
library Bitmap {
    uint256 internal constant CAPACITY = 1024;

    function has(uint256[4] storage set, uint256 id) internal view returns (bool) {
        return set[id >> 8] & bit(id & 255) != 0;
    }

    function put(uint256[4] storage set, uint256 id, bool present) internal {
        if (present) set[id >> 8] |= bit(id & 255);
        else set[id >> 8] &= ~bit(id & 255);
    }

    /// @dev Touches only the words that `members` need, as does `assign`.
    function load(uint256[4] storage set, uint256 members)
        internal
        view
        returns (uint256[4] memory copy)
    {
        for (uint256 word = 0; word << 8 < members; ++word) {
            copy[word] = set[word];
        }
    }

    function assign(uint256[4] storage set, uint256[4] memory value, uint256 members) internal {
        for (uint256 word = 0; word << 8 < members; ++word) {
            set[word] = value[word];
        }
    }

    function lowest(uint256[4] memory set, uint256 most)
        internal
        pure
        returns (uint256[4] memory subset)
    {
        uint16[] memory ids = list(set);
        for (uint256 i = 0; i < ids.length && i < most; ++i) {
            subset[ids[i] >> 8] |= bit(ids[i] & 255);
        }
    }

    function bit(uint256 index) internal pure returns (uint256) {
        return uint256(1) << index;
    }

    function count(uint256 word) internal pure returns (uint16 ones) {
        unchecked {
            for (; word != 0; word &= word - 1) {
                ++ones;
            }
        }
    }

    function size(uint256[4] memory set) internal pure returns (uint16) {
        return count(set[0]) + count(set[1]) + count(set[2]) + count(set[3]);
    }

    /// @return ids The set's members, ascending.
    function list(uint256[4] memory set) internal pure returns (uint16[] memory ids) {
        ids = new uint16[](size(set));
        uint256 found = 0;
        unchecked {
            for (uint16 index = 0; index < 4; ++index) {
                uint16 id = index * 256;
                for (uint256 word = set[index]; word != 0; word >>= 1) {
                    if (word & 1 != 0) ids[found++] = id;
                    ++id;
                }
            }
        }
    }
}
