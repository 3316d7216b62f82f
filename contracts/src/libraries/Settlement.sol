// SPDX-License-Identifier: Apache-2.0
pragma solidity ^0.8.28;

import {SafeCast} from "@openzeppelin/contracts/utils/math/SafeCast.sol";
import {SignedMath} from "@openzeppelin/contracts/utils/math/SignedMath.sol";
import {IFederation} from "../IFederation.sol";

/// @notice From median scores to acceptance, reputation, debt and rewards.
/// @dev Every division rounds towards zero.
library Settlement {
    using SafeCast for int256;
    using SafeCast for uint256;

    int256 internal constant FULL = type(int16).max;
    uint16 internal constant NEUTRAL = 5000;
    int256 internal constant TOLERATED = 3750;
    int256 internal constant WHOLE = 1e9;

    /// @notice Sets each verdict's `accepted`.
    /// @return outcomes What each verdict does if the round's model is then attested, four to a
    /// word: the member, its reputation, and its credit in parts per WHOLE of the round's reward.
    function judge(
        IFederation.Verdict[] memory verdicts,
        IFederation.Member[1024] storage members,
        bool byWeight
    ) internal view returns (uint256[] memory outcomes) {
        outcomes = new uint256[]((verdicts.length + 3) / 4);
        // Weights are below 2**20, scores 2**15 and updates 2**11: nothing here can overflow.
        unchecked {
            int256 weights = 0;
            int256 points = 0;
            for (uint256 i = 0; i < verdicts.length; ++i) {
                if (!verdicts[i].valid) continue;
                weights += int64(uint64(members[verdicts[i].member].weight));
                points += SignedMath.abs(verdicts[i].shared).toInt256();
            }
            if (points < FULL) points = FULL;
            for (uint256 i = 0; i < verdicts.length; ++i) {
                IFederation.Verdict memory verdict = verdicts[i];
                outcomes[
                    i
                    >> 2
                ] |= _outcome(verdict, members[verdict.member], weights, points, byWeight)
                << ((i & 3) << 6);
            }
        }
    }

    /// @notice Fills in `payout`. A credit first repays the member's debt; a negative one adds
    /// to it.
    /// @param outcome In the lowest 64 bits.
    function pay(
        IFederation.Member[1024] storage members,
        uint256 outcome,
        uint96 roundReward,
        IFederation.Payout memory payout
    ) internal {
        // forge-lint: disable-start(unsafe-typecast) Each cast picks one field.
        (payout.member, payout.reputation) = (uint16(outcome >> 48), uint16(outcome >> 32));
        int256 balance = int32(uint32(outcome));
        // forge-lint: disable-end(unsafe-typecast)
        IFederation.Member storage member = members[payout.member];
        unchecked {
            balance = int256(uint256(roundReward)) * balance / WHOLE - int256(uint256(member.debt));
        }
        if (balance > 0) payout.reward = SignedMath.abs(balance).toUint96();
        else payout.debt = SignedMath.abs(balance).toUint96();
        uint96 rewards = member.rewards + payout.reward;
        (member.reputation, member.debt, member.rewards) = (payout.reputation, payout.debt, rewards);
    }

    function _outcome(
        IFederation.Verdict memory verdict,
        IFederation.Member storage member,
        int256 weights,
        int256 points,
        bool byWeight
    ) private view returns (uint256) {
        unchecked {
            int256 neutral = int256(uint256(NEUTRAL));
            int256 weight = int256(uint256(member.weight));
            int256 target = 0;
            if (verdict.valid) {
                target =
                    neutral + _clamp(verdict.shared * weights * neutral / (weight * FULL), neutral);
            }
            int256 reputation = (3 * int256(uint256(member.reputation)) + target) / 4;
            int256 credit = 0;
            if (verdict.valid) {
                // The cap is meant to round down.
                // slither-disable-next-line divide-before-multiply
                int256 share = weight * WHOLE / weights;
                int256 score = _payScore(verdict, FULL * weight / (4 * weights));
                credit = byWeight ? share : _clamp(score * WHOLE / points, 2 * share);
                verdict.accepted = byWeight || reputation > neutral
                    || (reputation > TOLERATED && member.rewards > member.debt);
                if (!verdict.accepted && credit > 0) credit = 0;
            }
            // forge-lint: disable-next-line(unsafe-typecast) Reputation ≤ 10000, |credit| ≤ WHOLE.
            return uint256(verdict.member) << 48 | uint256(reputation) << 32 | uint32(int32(credit));
        }
    }

    /// @dev Nobody can check a hold-out score, so it only limits a gain, and only beyond `slack`.
    function _payScore(IFederation.Verdict memory verdict, int256 slack)
        private
        pure
        returns (int256)
    {
        return SignedMath.min(verdict.shared, SignedMath.max(verdict.holdout, 0) + slack);
    }

    function _clamp(int256 value, int256 bound) private pure returns (int256) {
        return value > bound ? bound : value < -bound ? -bound : value;
    }
}
