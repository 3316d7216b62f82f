// SPDX-License-Identifier: Apache-2.0
pragma solidity ^0.8.28;

import {IFederation} from "../IFederation.sol";

/// @notice From median scores to acceptance, reputation, contribution and rewards.
/// docs/protocol.md explains the rule, and incentives/settlement.py is the same in Python.
/// @dev Every division rounds towards zero. Weights are below 2**20, scores 2**15, reputations
/// 2**13 and updates 2**11, so nothing here can overflow, and each cast keeps its value.
// forge-lint: disable-start(unsafe-typecast)
library Settlement {
    uint256 internal constant MEDIAN_BYTES = 6;

    /// @dev The score of an update that would, at full weight, take away the whole loss.
    int256 private constant FULL = 32767;
    int256 private constant NO_SCORE = -32768;
    /// @dev The reputation from which a member has its full weight.
    int256 private constant NEUTRAL = 5000;
    int256 private constant MAX_REPUTATION = 6000;
    int256 private constant REFUSAL_COST = 2500;
    int256 private constant LEAST_MARGIN = 164;
    /// @dev The contribution of an average member.
    int256 private constant PAR = 10_000;
    int256 private constant PRIOR_EVIDENCE = 500;

    struct Terms {
        uint96 reward;
        bool byWeight;
        uint256 forfeiting; // A member who is not paid, or a number that none has.
    }

    struct Update {
        uint256 member;
        bool accepted;
        int256 weight;
        int256 score;
        int256 holdout; // Of an update that is not valid: above 0 if a screen refused it.
        int256 spread;
        int256 reputation;
        uint256 claim;
    }

    /// @dev Over the accepted updates, by their weight in the aggregate.
    struct Means {
        int256 gain;
        int256 positive;
        int256 spread;
        int256 effect;
        int256 evidence; // Large scores tell much, and so does a gain beyond the spread.
    }

    function newcomer() internal pure returns (IFederation.Standing memory standing) {
        standing.reputation = uint16(uint256(NEUTRAL));
        standing.contribution = int16(PAR);
        standing.evidence = uint16(uint256(PRIOR_EVIDENCE));
    }

    /// @return payouts One for each author; or none, with nothing changed, if none is accepted.
    function settle(
        uint16[] memory authors,
        bytes calldata medians,
        uint32[1024] storage weights,
        IFederation.Standing[1024] storage standings,
        Terms memory terms
    ) internal returns (uint256[] memory payouts, uint96 paid) {
        Update[] memory updates = new Update[](authors.length);
        for (uint256 i = 0; i < authors.length; ++i) {
            (Update memory update, uint256 id) = (updates[i], authors[i]);
            bytes6 row = bytes6(medians);
            medians = medians[MEDIAN_BYTES:];
            update.member = id;
            update.weight = int256(uint256(weights[id]));
            update.score = int16(uint16(bytes2(row)));
            update.holdout = int16(uint16(bytes2(row << 16)));
            update.spread = int256(uint256(uint16(bytes2(row << 32))));
            update.reputation = int256(uint256(standings[id].reputation));
        }
        if (!_accept(updates, terms.byWeight)) return (payouts, 0);

        Means memory means = _means(updates, terms.byWeight);
        (uint256 claims, uint256 validWeight) = (0, 0);
        unchecked {
            for (uint256 i = 0; i < updates.length; ++i) {
                Update memory update = updates[i];
                claims += _judge(update, standings[update.member], means, terms);
                if (update.score != NO_SCORE) validWeight += uint256(update.weight);
            }
            payouts = new uint256[](updates.length);
            for (uint256 i = 0; i < updates.length; ++i) {
                Update memory update = updates[i];
                uint96 reward = _reward(update, terms.reward, claims, validWeight);
                payouts[i] = _pay(update, standings[update.member], reward);
                paid += reward;
            }
        }
    }

    /// @dev Reputation from before the round decides. If nobody has any, this round's scores do.
    function _accept(Update[] memory updates, bool byWeight) private pure returns (bool any) {
        for (uint256 pass = 0; pass < 2 && !any; ++pass) {
            for (uint256 i = 0; i < updates.length; ++i) {
                Update memory update = updates[i];
                bool isGood = byWeight || (pass == 0 ? update.reputation : update.score) > 0;
                if (isGood && update.score != NO_SCORE) any = update.accepted = true;
            }
        }
    }

    function _means(Update[] memory updates, bool byWeight)
        private
        pure
        returns (Means memory means)
    {
        int256 total = 0;
        unchecked {
            for (uint256 i = 0; i < updates.length; ++i) {
                Update memory update = updates[i];
                if (!update.accepted) continue;
                int256 weight = update.weight;
                if (!byWeight) weight *= _clamp(update.reputation, 1, NEUTRAL);
                total += weight;
                means.gain += weight * update.score;
                if (update.score > 0) means.positive += weight * update.score;
                means.spread += weight * update.spread;
                means.effect += weight * _effect(update);
            }
            means.gain /= total;
            means.positive = _max(means.positive / total, 1);
            means.spread /= total;
            means.effect /= total;
            int256 gain = _max(means.gain, 0);
            means.evidence = means.positive ** 2 / FULL + gain ** 3
                / (4 * gain ** 2 + 16 * means.spread ** 2 + 1);
        }
    }

    /// @notice Moves the author's reputation, contribution and evidence.
    /// @return Its claim on the round's reward.
    function _judge(
        Update memory update,
        IFederation.Standing storage standing,
        Means memory means,
        Terms memory terms
    ) private returns (uint256) {
        unchecked {
            int256 reputation =
                _clamp(update.reputation + _reputationChange(update, means), 0, MAX_REPUTATION);
            int256 contribution = standing.contribution;
            int256 evidence = int256(uint256(standing.evidence));
            if (update.score != NO_SCORE && terms.reward != 0) {
                evidence += means.evidence;
                contribution += (_merit(update, means) - contribution) * means.evidence / evidence;
            }
            standing.reputation = uint16(uint256(reputation));
            standing.contribution = int16(contribution);
            standing.evidence = uint16(uint256(_min(evidence, FULL)));

            if (!update.accepted || update.member == terms.forfeiting) return 0;
            if (terms.byWeight) return update.claim = uint256(update.weight);
            int256 effort = _min(3 * _effect(update), means.effect);
            int256 trusted = update.weight * _min(reputation, NEUTRAL);
            return update.claim = uint256(trusted * _shrunk(contribution) * effort);
        }
    }

    /// @dev Equal members' contributions differ by up to a tenth by chance, so that is ignored.
    function _shrunk(int256 contribution) private pure returns (int256) {
        unchecked {
            int256 positive = _max(contribution, 0);
            return _clamp(PAR, positive * 10 / 11, positive * 10 / 9);
        }
    }

    /// @dev Harm counts only beyond the validators' disagreement, and beyond the whole step's.
    function _reputationChange(Update memory update, Means memory means)
        private
        pure
        returns (int256)
    {
        unchecked {
            int256 points = update.score;
            if (points == NO_SCORE) return update.holdout > 0 ? -REFUSAL_COST : int256(0);
            if (update.accepted) {
                int256 margin = _max(update.spread, means.spread) + LEAST_MARGIN;
                points = 4 * (points + margin - _min(means.gain, 0));
            }
            return _clamp(4 * NEUTRAL * points / FULL, -NEUTRAL, NEUTRAL);
        }
    }

    /// @dev A score above the mean counts only as far as the hold-outs bear it out.
    function _merit(Update memory update, Means memory means) private pure returns (int256) {
        unchecked {
            int256 worth = _min(update.score, _max(update.holdout, means.positive));
            return _clamp(worth * PAR / means.positive, -PAR, update.accepted ? 2 * PAR : int256(0));
        }
    }

    /// @notice Its part of `total` by claim, up to twice its share by weight.
    function _reward(Update memory update, uint256 total, uint256 claims, uint256 validWeight)
        private
        pure
        returns (uint96)
    {
        if (update.claim == 0) return 0;
        unchecked {
            uint256 part = total * update.claim / claims;
            uint256 cap = 2 * total * uint256(update.weight) / validWeight;
            return uint96(part < cap ? part : cap);
        }
    }

    /// @return The payout, as `Settled` has it.
    function _pay(Update memory update, IFederation.Standing storage standing, uint96 reward)
        private
        returns (uint256)
    {
        unchecked {
            standing.rewards += reward;
            standing.invalid = update.score == NO_SCORE ? standing.invalid + 1 : 0;
        }
        return update.member << 144 | uint256(standing.reputation) << 128
            | uint256(uint16(standing.contribution)) << 112 | uint256(standing.evidence) << 96
            | reward;
    }

    /// @dev How much the update changes a validator's loss at all, up or down.
    function _effect(Update memory update) private pure returns (int256) {
        unchecked {
            return _max(update.score, -update.score) + update.spread;
        }
    }

    function _min(int256 a, int256 b) private pure returns (int256) {
        return a < b ? a : b;
    }

    function _max(int256 a, int256 b) private pure returns (int256) {
        return a > b ? a : b;
    }

    function _clamp(int256 value, int256 least, int256 most) private pure returns (int256) {
        return value > most ? most : value < least ? least : value;
    }
}
// forge-lint: disable-end(unsafe-typecast)
