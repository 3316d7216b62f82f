// SPDX-License-Identifier: Apache-2.0
pragma solidity ^0.8.28;

import {IFederation} from "../IFederation.sol";

/// @notice From the committee's score sheets to one pair of medians an update.
/// @dev A sheet has four bytes an update, in the order of member numbers: the shared score and
/// the hold-out score, each a big-endian int16.
library Scores {
    uint256 internal constant BYTES_PER_UPDATE = 4;
    int256 internal constant MISSING = type(int16).min;

    /// @dev Slots are reused from round to round, and never cleared.
    struct Sheet {
        bytes32[128] words;
    }

    function store(Sheet storage sheet, bytes calldata scores) internal {
        for (uint256 index = 0; index < scores.length; index += 32) {
            sheet.words[index / 32] = bytes32(scores[index:]);
        }
    }

    /// @param scorers The member on each seat.
    /// @param revealed A bit for each seat whose sheet counts.
    function medians(
        Sheet[15] storage sheets,
        uint16[] memory scorers,
        uint256 revealed,
        uint16[] memory authors
    ) internal view returns (IFederation.Verdict[] memory verdicts) {
        verdicts = new IFederation.Verdict[](authors.length);
        int256[15] memory shared;
        int256[15] memory holdout;
        unchecked {
            for (uint256 i = 0; i < authors.length; ++i) {
                IFederation.Verdict memory verdict = verdicts[i];
                verdict.member = authors[i];
                uint256 holders = 0;
                uint256 count = 0;
                for (uint256 seat = 0; seat < scorers.length; ++seat) {
                    if ((revealed >> seat) & 1 == 0) continue;
                    int256 pair = int256(uint256(sheets[seat].words[i >> 3] << ((i & 7) << 5)));
                    if (pair >> 240 == MISSING || (pair << 16) >> 240 == MISSING) continue;
                    ++holders;
                    if (scorers[seat] == verdict.member) continue;
                    _insert(shared, count, pair >> 240);
                    _insert(holdout, count++, (pair << 16) >> 240);
                }
                if (2 * holders <= scorers.length || count == 0) continue;
                verdict.valid = true;
                verdict.shared = _middleTowardsZero(shared, count);
                verdict.holdout = _middleTowardsZero(holdout, count);
            }
        }
    }

    function _insert(int256[15] memory sorted, uint256 index, int256 value) private pure {
        unchecked {
            for (; index != 0 && sorted[index - 1] > value; --index) {
                sorted[index] = sorted[index - 1];
            }
            sorted[index] = value;
        }
    }

    function _middleTowardsZero(int256[15] memory sorted, uint256 count)
        private
        pure
        returns (int16)
    {
        unchecked {
            // forge-lint: disable-next-line(unsafe-typecast) The mean of two int16 is one.
            return int16((sorted[(count - 1) / 2] + sorted[count / 2]) / 2);
        }
    }
}
