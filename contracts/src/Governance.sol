// SPDX-License-Identifier: Apache-2.0
pragma solidity ^0.8.28;

import {IERC20} from "@openzeppelin/contracts/token/ERC20/IERC20.sol";
import {Address} from "@openzeppelin/contracts/utils/Address.sol";
import {SafeCast} from "@openzeppelin/contracts/utils/math/SafeCast.sol";
import {Multicall} from "@openzeppelin/contracts/utils/Multicall.sol";
import {FederationState} from "./FederationState.sol";
import {Sales} from "./Sales.sol";
import {Bitmap} from "./libraries/Bitmap.sol";
import {Settlement} from "./libraries/Settlement.sol";

/// @notice Who is a member, and how the members amend a running federation.
/// @dev `Federation` creates this contract and runs it on its own storage, as one contract would be
/// too large. Called directly, it has no members and no tokens. `multicall` makes several calls
/// to the federation in one transaction, each with the same checks as if it came alone.
contract Governance is Sales, Multicall {
    using Bitmap for uint256[4];
    using SafeCast for uint256;

    uint256 private constant MAX_WEIGHT = 1_000_000;
    uint256 private constant MAX_NAME_BYTES = 64;
    /// @dev So that enacting fits into the gas that a round's last transaction has to spare.
    uint256 private constant MAX_PASSED = 4;
    uint256 private constant MIN_VOTES = 2;

    constructor(address owner, IERC20 token) FederationState(owner, token) {}

    /* BEFORE ROUND 1 */

    function admit(address account, uint32 weight, string calldata name) external onlyOwner {
        require(_clock.phase == Phase.Setup, NeedsVote());
        Amendment memory admission = Amendment(Change.Admit, account, address(0), weight, name);
        _check(admission);
        _clock.lastProgress = _now();
        _admit(admission);
    }

    /// @notice Records the model of an earlier federation that this one's first model is a copy of.
    function succeed(Predecessor calldata predecessor) external onlyOwner {
        require(_admitted == 0, WrongPhase(_clock.phase, _clock.attempt));
        emit Succeeded(_next(), predecessor);
    }

    /* MEMBERS */

    /// @notice Admits the caller to an open federation, and joins it. Every member there has the
    /// same stake and the same weight, so a stake cannot be split among identities.
    // slither-disable-next-line unused-return
    function enrol(string calldata name, string calldata url) external {
        require(_rules.isOpen, NotAdmitted(msg.sender));
        Amendment memory admission = Amendment(Change.Admit, msg.sender, address(0), 1, name);
        _check(admission);
        _admit(admission);
        Address.functionDelegateCall(address(this), abi.encodeWithSignature("join(string)", url));
    }

    /// @notice Records a member's own word on its loss and speed, for selectors to read.
    function declare(bytes8 declaration) external running {
        emit Declared(_next(), _idOf(msg.sender), declaration);
    }

    /// @notice Records the X25519 key to which others deal shares. Only a member's first counts.
    function publishKey(bytes32 key) external running {
        emit KeyPublished(_next(), _idOf(msg.sender), key);
    }

    /* AMENDMENTS */

    /// @notice By the owner or a staked member. A member's proposal counts as its vote.
    /// @param data For the members' nodes: new settings, or a secret sealed to each who stays.
    function propose(Amendment calldata amendment, bytes calldata data) external {
        _requireAmendable();
        uint16 place = _ids[msg.sender];
        bool isVoter = place != 0 && _isStaked(place - 1);
        require(isVoter || msg.sender == OWNER, NotAdmitted(msg.sender));
        require(amendment.change != Change.Remove || amendment.account != msg.sender, NoVote());
        _check(amendment);

        uint32 number = _proposals.length.toUint32();
        Proposal storage proposal = _proposals.push();
        (proposal.amendment, proposal.expires) = (amendment, _now() + _rules.idleSeconds);
        proposal.isOwners = msg.sender == OWNER;
        emit Proposed(_next(), number, msg.sender, amendment, proposal.expires, data);
        bool isCalledOff = _clock.phase == Phase.Setup && amendment.change == Change.End;
        if (isCalledOff && proposal.isOwners) _pass(number);
        else if (isVoter) vote(number, true);
    }

    /// @notice A member can change its vote until the proposal has passed.
    function vote(uint32 number, bool inFavour) public {
        _requireAmendable();
        uint16 id = _idOf(msg.sender);
        require(_isStaked(id), WrongStatus(_members[id].status));
        require(number < _proposals.length, NotOpen(number));
        Proposal storage proposal = _proposals[number];
        require(_now() <= proposal.expires, NotOpen(number));
        // The few who have joined early or stayed late must not decide for the others.
        require(proposal.isOwners || !_isBetweenRuns(), NotTheOwners(number));

        if (inFavour) proposal.votes.add(id);
        else proposal.votes.remove(id);
        emit Voted(_next(), id, number, inFavour);
        if (inFavour && _hasMajority(proposal)) _pass(number);
    }

    /// @dev `Federation` passes this on for nobody but itself.
    function enact() external {
        uint32[] memory passed = _passed;
        delete _passed;
        for (uint256 i = 0; i < passed.length; ++i) {
            _enact(passed[i]);
        }
    }

    function _pass(uint32 number) private {
        Proposal storage proposal = _proposals[number];
        proposal.expires = 0;
        emit Passed(_next(), number);
        if (_isBetweenRuns() || proposal.amendment.change == Change.End) return _enact(number);
        _requireWithin("passed proposals", _passed.length + 1, 1, MAX_PASSED);
        _passed.push(number);
    }

    /// @dev It must not revert, or no round could settle. So what no longer applies lapses.
    function _enact(uint32 number) private {
        Proposal storage proposal = _proposals[number];
        Amendment memory amendment = proposal.amendment;
        bool applies = _applies(amendment);
        // No use is made of it unless the account is a member's.
        uint16 id = _ids[amendment.account] == 0 ? 0 : _idOf(amendment.account);
        if (applies && amendment.change == Change.ReplaceKey) {
            // The key of a running node is not lost, nor is one that has taken its stake out.
            applies = _members[id].status == Status.Dormant || proposal.votes.has(id);
        }
        emit Enacted(_next(), number, applies);
        if (!applies) return;

        if (amendment.change == Change.Admit) {
            _admit(amendment);
        } else if (amendment.change == Change.Remove) {
            _members[id].status = Status.Removed;
            _active.remove(id);
        } else if (amendment.change == Change.ReplaceKey) {
            delete _ids[amendment.account];
            (_ids[amendment.successor], _members[id].account) = (id + 1, amendment.successor);
        } else if (amendment.change == Change.Weight) {
            _weights[id] = amendment.amount;
        } else if (amendment.change == Change.Rounds) {
            _rules.rounds += uint256(amendment.amount).toUint24();
        } else if (amendment.change == Change.End) {
            _end(Ending.Voted);
        }
    }

    function _admit(Amendment memory admission) private {
        (uint16 id, address account) = (_admitted++, admission.account);
        (_ids[account], _weights[id], _members[id].account) = (id + 1, admission.amount, account);
        _standings[id] = Settlement.newcomer();
        emit Admitted(_next(), id, account, admission.amount, admission.name);
    }

    /* CHECKS */

    /// @dev Most staked members, and most of their weight. One who may be removed does not count,
    /// nor does one whose key may be lost.
    function _hasMajority(Proposal storage proposal) private view returns (bool) {
        Change change = proposal.amendment.change;
        bool hasSubject = change == Change.Remove || change == Change.ReplaceKey;
        uint16 subject = hasSubject ? _ids[proposal.amendment.account] : 0;
        (int256 heads, int256 weight, uint16 count) = (0, 0, _admitted);
        for (uint16 id = 0; id < count; ++id) {
            if (id + 1 == subject || !_isStaked(id)) continue;
            int256 sign = proposal.votes.has(id) ? int256(1) : -1;
            heads += sign;
            weight += sign * uint256(_weights[id]).toInt256();
        }
        return heads > 0 && weight > 0 && proposal.votes.below(count).size() >= MIN_VOTES;
    }

    function _check(Amendment memory amendment) private view {
        Change change = amendment.change;
        if (change == Change.Admit) {
            require(_ids[amendment.account] == 0, AlreadyAdmitted(amendment.account));
        }
        if (change == Change.Admit || change == Change.Weight) {
            _requireWithin("weight", amendment.amount, 1, _rules.isOpen ? 1 : MAX_WEIGHT);
        }
        _requireWithin("name", bytes(amendment.name).length, 0, MAX_NAME_BYTES);
        require(_applies(amendment), DoesNotApply(change));
    }

    function _applies(Amendment memory amendment) private view returns (bool) {
        (Change change, uint16 place) = (amendment.change, _ids[amendment.account]);
        if (change == Change.Admit) return place == 0 && _admitted < Bitmap.CAPACITY;
        if (change == Change.Settings) return true;
        if (change == Change.End) return _clock.phase != Phase.Ended;
        if (change == Change.Rounds) {
            uint256 rounds = uint256(_rules.rounds) + amendment.amount;
            return amendment.amount != 0 && rounds <= MAX_ROUNDS
                && rounds * _rules.roundReward <= MAX_TOKENS;
        }
        if (place == 0 || _members[place - 1].status == Status.Removed) return false;
        if (change != Change.ReplaceKey) return true;
        return amendment.successor != address(0) && _ids[amendment.successor] == 0;
    }

    function _isBetweenRuns() private view returns (bool) {
        return _clock.phase == Phase.Setup || _clock.phase == Phase.Ended;
    }

    /// @dev A federation that ran out of rounds or budget can be amended, and then go on.
    function _requireAmendable() private view {
        if (_ending > Ending.BudgetSpent) _requireRunning();
    }
}
