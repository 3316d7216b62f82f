// SPDX-License-Identifier: Apache-2.0
pragma solidity ^0.8.28;

import {IFederation} from "../IFederation.sol";

/// @notice From the committee's score sheets to one pair of medians an update.
/// @dev A sheet has four bytes an update, in the order of member numbers: the shared score and
/// the hold-out score, each a big-endian int16. The lowest value in either is no score.
library Scores {
    uint256 internal constant BYTES_PER_UPDATE = 4;
    uint256 internal constant MAX_SEATS = 31;
    uint256 private constant MISSING = 0x8000;

    /// @dev Slots are reused from round to round, and never cleared.
    struct Sheet {
        bytes32[128] words;
    }

    /// @dev Scratch space: each revealed sheet's current word, and one update's sorted scores.
    struct Column {
        uint256 loaded;
        bytes32[31] words;
        uint256[31] scorers;
        int256[31] shared;
        int256[31] holdout;
    }

    function store(Sheet storage sheet, bytes calldata scores) internal {
        for (uint256 index = 0; index < scores.length; index += 32) {
            sheet.words[index / 32] = bytes32(scores[index:]);
        }
    }

    /// @param scorers The member on each seat.
    /// @param revealed A bit for each seat whose sheet counts.
    function medians(
        Sheet[31] storage sheets,
        uint16[] memory scorers,
        uint256 revealed,
        uint16[] memory authors
    ) internal view returns (IFederation.Verdict[] memory verdicts) {
        verdicts = new IFederation.Verdict[](authors.length);
        // Memory starts as zeros.
        // slither-disable-next-line uninitialized-local
        Column memory column;
        unchecked {
            for (uint256 i = 0; i < authors.length; ++i) {
                if (i & 7 == 0) _load(column, sheets, scorers, revealed, i >> 3);
                IFederation.Verdict memory verdict = verdicts[i];
                verdict.member = authors[i];
                (uint256 holders, uint256 count) = _sortNext(column, verdict.member);
                if (2 * holders <= scorers.length || count == 0) continue;
                verdict.valid = true;
                verdict.shared = _middleTowardsZero(column.shared, count);
                verdict.holdout = _middleTowardsZero(column.holdout, count);
            }
        }
    }

    function _load(
        Column memory column,
        Sheet[31] storage sheets,
        uint16[] memory scorers,
        uint256 revealed,
        uint256 word
    ) private view {
        uint256 loaded = 0;
        unchecked {
            for (uint256 seat = 0; seat < scorers.length; ++seat) {
                if ((revealed >> seat) & 1 == 0) continue;
                column.words[loaded] = sheets[seat].words[word];
                column.scorers[loaded++] = scorers[seat];
            }
        }
        column.loaded = loaded;
    }

    /// @notice Takes the next update's scores off each loaded word, and sorts those that count.
    /// @dev The contract's hottest loop: Solidity's bounds checks would triple its gas.
    function _sortNext(Column memory column, uint256 author)
        private
        pure
        returns (uint256 holders, uint256 count)
    {
        (bytes32[31] memory words, uint256[31] memory scorers) = (column.words, column.scorers);
        (int256[31] memory shared, int256[31] memory holdout) = (column.shared, column.holdout);
        uint256 end = column.loaded << 5;
        assembly ("memory-safe") {
            function insert(sorted, length, value) {
                let slot := add(sorted, shl(5, length))
                for {} gt(slot, sorted) { slot := sub(slot, 32) } {
                    let below := mload(sub(slot, 32))
                    if iszero(sgt(below, value)) { break }
                    mstore(slot, below)
                }
                mstore(slot, value)
            }
            for { let offset := 0 } lt(offset, end) { offset := add(offset, 32) } {
                let word := mload(add(words, offset))
                mstore(add(words, offset), shl(32, word))
                if or(eq(shr(240, word), MISSING), eq(shr(240, shl(16, word)), MISSING)) {
                    continue
                }
                holders := add(holders, 1)
                if eq(mload(add(scorers, offset)), author) { continue }
                insert(shared, count, sar(240, word))
                insert(holdout, count, sar(240, shl(16, word)))
                count := add(count, 1)
            }
        }
    }

    function _middleTowardsZero(int256[31] memory sorted, uint256 count)
        private
        pure
        returns (int16)
    {
        unchecked {
            return int16((sorted[(count - 1) / 2] + sorted[count / 2]) / 2);
        }
    }
}
