// SPDX-License-Identifier: Apache-2.0
pragma solidity ^0.8.28;

/// @notice Sets of up to 1,024 member numbers.
library Bitmap {
    uint256 internal constant CAPACITY = 1024;

    function has(uint256[4] storage set, uint256 id) internal view returns (bool) {
        return set[id >> 8] & bit(id & 255) != 0;
    }

    function contains(uint256[4] memory set, uint256 id) internal pure returns (bool) {
        return set[id >> 8] & bit(id & 255) != 0;
    }

    function add(uint256[4] storage set, uint256 id) internal {
        set[id >> 8] |= bit(id & 255);
    }

    function remove(uint256[4] storage set, uint256 id) internal {
        set[id >> 8] &= ~bit(id & 255);
    }

    function insert(uint256[4] memory set, uint256 id) internal pure {
        set[id >> 8] |= bit(id & 255);
    }

    /// @return copy Those below `limit`. Only the words that they need are read.
    function below(uint256[4] storage set, uint256 limit)
        internal
        view
        returns (uint256[4] memory copy)
    {
        for (uint256 word = 0; word << 8 < limit; ++word) {
            copy[word] = set[word] & ~(type(uint256).max << (limit - (word << 8)));
        }
    }

    /// @dev Writes only the words that numbers below `limit` need.
    function assign(uint256[4] storage set, uint256[4] memory value, uint256 limit) internal {
        for (uint256 word = 0; word << 8 < limit; ++word) {
            set[word] = value[word];
        }
    }

    function both(uint256[4] memory a, uint256[4] memory b)
        internal
        pure
        returns (uint256[4] memory)
    {
        return [a[0] & b[0], a[1] & b[1], a[2] & b[2], a[3] & b[3]];
    }

    function without(uint256[4] memory a, uint256[4] memory b)
        internal
        pure
        returns (uint256[4] memory)
    {
        return both(a, [~b[0], ~b[1], ~b[2], ~b[3]]);
    }

    function isEmpty(uint256[4] memory set) internal pure returns (bool) {
        return set[0] | set[1] | set[2] | set[3] == 0;
    }

    /// @dev Adds neighbouring fields of 1, 2, 4 and 8 bits, so that its cost does not grow with the
    /// set. Every join asks for it.
    function size(uint256[4] memory set) internal pure returns (uint256 count) {
        unchecked {
            for (uint256 index = 0; index < 4; ++index) {
                uint256 word = set[index];
                if (word == 0) continue;
                for (uint256 width = 1; width < 16; width <<= 1) {
                    uint256 evenFields = type(uint256).max / (bit(width) + 1);
                    word = (word & evenFields) + ((word >> width) & evenFields);
                }
                count += word % type(uint16).max; // The sum of its 16-bit fields.
            }
        }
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

    /// @return set The first `most` of `ids`.
    function from(uint16[] memory ids, uint256 most) internal pure returns (uint256[4] memory set) {
        for (uint256 i = 0; i < ids.length && i < most; ++i) {
            insert(set, ids[i]);
        }
    }

    function bit(uint256 index) internal pure returns (uint256) {
        return uint256(1) << index;
    }
}
