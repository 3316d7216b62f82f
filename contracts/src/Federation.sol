// SPDX-License-Identifier: Apache-2.0
pragma solidity ^0.8.28;

import {IERC20} from "@openzeppelin/contracts/token/ERC20/IERC20.sol";
import {SafeERC20} from "@openzeppelin/contracts/token/ERC20/utils/SafeERC20.sol";
import {Math} from "@openzeppelin/contracts/utils/math/Math.sol";
import {SafeCast} from "@openzeppelin/contracts/utils/math/SafeCast.sol";
import {IFederation} from "./IFederation.sol";
import {Bitmap} from "./libraries/Bitmap.sol";
import {Lottery} from "./libraries/Lottery.sol";
import {Scores} from "./libraries/Scores.sol";
import {Settlement} from "./libraries/Settlement.sol";

/// @notice One training job: its members, its rounds and its budget.
/// @dev The call that completes a phase also closes it, so its gas cannot be estimated beforehand.
contract Federation is IFederation {
    using Bitmap for uint256[4];
    using Lottery for Lottery.Table;
    using SafeCast for uint256;
    using SafeERC20 for IERC20;

    uint16 private constant VERSION = 3;
    uint256 private constant MAX_WEIGHT = 1_000_000;
    uint256 private constant MAX_SEATS = 15;
    uint256 private constant JUDGING_WORK = 6000;
    /// @dev Less, since sorting many seats' scores costs more than in proportion.
    uint256 private constant APPEAL_WORK = 4400;
    /// @dev One honest founder among them is enough to make the first seed unknown.
    uint256 private constant SEEDERS = 32;
    uint256 private constant MIN_TO_OUTVOTE = 4;
    uint256 private constant MISSES_TO_DORMANT = 2;
    uint256 private constant MAX_NAME = 64;
    uint256 private constant MAX_URL = 256;

    address private immutable OWNER;
    IERC20 private immutable TOKEN;
    bool private immutable ALWAYS_BY_WEIGHT;
    uint16 private immutable TRAINERS;
    bool private immutable STEERED;

    Clock private _clock;
    Rules private _rules;
    uint96 public budget;
    /// @notice The SHA-256 of the current model's manifest, and of its plain tensors.
    bytes32 public model;
    bytes32 public digest;

    /// @dev Of fixed size, like `_committee`, which saves reading a length at each use.
    Member[1024] private _members;
    Profile[] private _profiles;
    mapping(address account => uint16 idPlusOne) private _ids;
    uint256[4] private _staked;
    uint256[4] private _active;
    Lottery.Table private _lottery;
    bytes32 private _entropy;

    uint256[4] private _due;
    uint256[4] private _trainers;
    uint16[31] private _committee;
    /// @dev By seat: its commitment, later its attestation. Before round 1, by member.
    mapping(uint256 => bytes32) private _pledges;
    /// @dev The model and digest on which all seats so far agree, while one may still appeal.
    bytes32[2] private _proposed;
    /// @dev The slate that goes with them, and whether the last settled one left this round unpaid.
    Slate private _slate;
    bool private _unpaid;
    Scores.Sheet[31] private _sheets;
    uint256[256] private _outcomes;
    mapping(bytes32 proposal => uint256[4]) private _revertVotes;

    /// @param charter The SHA-256 of the document that fixes the task's code, schema and settings.
    /// @param byWeight Accept every valid update, and pay by weight.
    /// @param trainers How many members train in a round; 0 for all.
    /// @param steered Each round's attesters name the next trainers, in place of a draw.
    constructor(
        IERC20 token,
        bytes32 charter,
        bytes32 model_,
        bytes32 digest_,
        Rules memory rules,
        bool byWeight,
        uint16 trainers,
        bool steered
    ) {
        (ALWAYS_BY_WEIGHT, TRAINERS, STEERED) = (byWeight, trainers, steered);
        uint256 longestRound = uint256(rules.submitSeconds) + rules.scoreSeconds
            + rules.revealSeconds + rules.attestSeconds;
        require(
            rules.rounds != 0 && rules.minMembers >= 2
                && rules.minMembers <= _memberLimit(rules.committee) && rules.committee >= 3
                && rules.committee <= MAX_SEATS && rules.roundReward != 0
                && rules.roundReward < rules.penalty && rules.penalty <= rules.stake
                && uint256(rules.roundReward) * rules.rounds + uint256(rules.stake)
                        * Bitmap.CAPACITY <= type(uint96).max / 2
                && rules.idleSeconds > longestRound && (trainers != 0 || !steered),
            BadRules()
        );
        (OWNER, TOKEN, _rules, model, digest) = (msg.sender, token, rules, model_, digest_);
        _clock.lastProgress = _now();
        _count();
        emit Created(VERSION, msg.sender, address(token), charter, model_, digest_, rules);
        _count();
        emit Configured(byWeight, trainers);
        if (steered) {
            _count();
            emit Steered();
        }
    }

    // The owner

    function fund(uint96 amount) external {
        _requireOpenToOwner();
        require(uint256(budget) + amount <= type(uint96).max / 2, BadRules());
        budget += amount;
        _count();
        emit Funded(amount);
        _pull(amount);
    }

    /// @notice The weight is final, so that the owner has no lever on pay or on the draw.
    function admit(address account, uint32 weight, string calldata name) external {
        _requireOpenToOwner();
        require(_ids[account] == 0, AlreadyAdmitted(account));
        uint256 limit = _memberLimit(_rules.committee);
        require(_profiles.length < limit, TooManyMembers(limit));
        require(weight != 0 && weight <= MAX_WEIGHT, BadWeight(weight, MAX_WEIGHT));
        require(bytes(name).length <= MAX_NAME, TextTooLong(bytes(name).length, MAX_NAME));
        uint16 id = _profiles.length.toUint16();
        Member storage member = _members[id];
        (member.weight, member.reputation) = (weight, Settlement.NEUTRAL);
        Profile storage profile = _profiles.push();
        (profile.account, profile.name) = (account, name);
        _ids[account] = id + 1;
        if (_clock.phase == Phase.Setup) _clock.lastProgress = _now();
        _count();
        emit Admitted(id, account, weight, name);
    }

    // Members

    /// @notice Stakes and takes part from the next round on. The last founder starts round 1.
    /// @param commitment A founder's share of the first seed: as for `commit`, with attempt 0
    /// and no scores.
    function join(string calldata url, bytes32 commitment) external {
        uint16 id = _idOf(msg.sender);
        _requireNotEnded();
        require(!_staked.has(id), WrongStatus(_members[id].status));
        require(budget >= _rules.roundReward, NotFunded(budget, _rules.roundReward));
        _profiles[id].stake = _rules.stake;
        _staked.put(id, true);
        _activate(id, url);
        _count();
        emit Joined(id, url);
        if (_clock.phase == Phase.Setup) {
            _pledges[id] = commitment;
            if (_active.size() >= _rules.minMembers) {
                _clock.lastProgress = _now();
                _open(Phase.Seed, _rules.revealSeconds, Bitmap.lowest(_active, SEEDERS));
            }
        }
        _pull(_rules.stake);
    }

    /// @notice Ends dormancy, and sets the member's overlay address.
    function reportBack(string calldata url) external {
        uint16 id = _idOf(msg.sender);
        _requireNotEnded();
        require(_staked.has(id), WrongStatus(_members[id].status));
        uint96 stake = _profiles[id].stake;
        require(stake >= _rules.penalty, Understaked(stake, _rules.penalty));
        _activate(id, url);
        _count();
        emit ReportedBack(id, url);
    }

    /// @notice A member's own word on its loss and on the seconds it takes to train, as float32s.
    /// The contract only records it, for selectors and aggregators to read.
    function declare(bytes4 loss, bytes4 duration) external {
        _requireNotEnded();
        _count();
        emit Declared(_idOf(msg.sender), loss, duration);
    }

    /// @notice Returns the stake. Only a commitment still to be revealed can hold it back.
    function leaveFederation() external {
        uint16 id = _idOf(msg.sender);
        require(_staked.has(id), WrongStatus(_members[id].status));
        require(!_owesReveal(id), RevealDue(id));
        if (_due.has(id)) {
            _due.put(id, false);
            --_clock.waiting;
            if (_clock.phase == Phase.Submit) _trainers.put(id, false);
        }
        uint96 stake = _profiles[id].stake;
        _profiles[id].stake = 0;
        _staked.put(id, false);
        _setStatus(id, Status.Left);
        _count();
        emit Left(id, stake);
        TOKEN.safeTransfer(msg.sender, stake);
    }

    function claim() external {
        uint16 id = _idOf(msg.sender);
        uint96 amount = _members[id].rewards - _profiles[id].claimed;
        _profiles[id].claimed += amount;
        _count();
        emit Claimed(id, amount);
        TOKEN.safeTransfer(msg.sender, amount);
    }

    /// @notice With a majority of staked members, replaces the current model by an earlier one.
    /// @dev Votes lapse when a round settles. The audit checks that the target is an earlier model.
    function voteRevert(bytes32 model_, bytes32 digest_) external {
        uint16 id = _idOf(msg.sender);
        require(_staked.has(id), WrongStatus(_members[id].status));
        require(
            _clock.round != 0 && _clock.phase != Phase.Ended && model_ != model,
            WrongPhase(_clock.phase, _clock.attempt)
        );
        bytes32 proposal = keccak256(abi.encode(_clock.round, model, model_, digest_));
        uint256[4] storage votes = _revertVotes[proposal];
        votes.put(id, true);
        _count();
        emit RevertVoted(id, model_, digest_);
        uint256 backers = 0;
        for (uint256 word = 0; word < 4; ++word) {
            backers += Bitmap.count(votes[word] & _staked[word]);
        }
        if (2 * backers <= _staked.size()) return;
        delete _revertVotes[proposal];
        (model, digest) = (model_, digest_);
        _count();
        emit Reverted(model_, digest_);
        _void();
    }

    // A round

    /// @param manifest The SHA-256 of the update's manifest.
    function submit(uint32 attempt, bytes32 manifest) external {
        uint16 id = _act(Phase.Submit, attempt);
        ++_clock.updates;
        emit Submitted(id, manifest);
        if (_isComplete()) _close();
    }

    /// @param updates How many updates were scored: a commitment that could never be revealed, as
    /// after a reorg, is refused here and costs no stake.
    /// @param commitment keccak256(abi.encode(attempt, sender, scores, salt)).
    function commit(uint32 attempt, uint16 updates, bytes32 commitment) external {
        uint16 id = _act(Phase.Score, attempt);
        require(updates == _clock.updates, WrongScoreCount(updates, _clock.updates));
        _pledges[_takeSeat(id)] = commitment;
        emit Committed(id, commitment);
        if (_isComplete()) _close();
    }

    /// @notice Opens a seat's commitment or, with attempt 0, a founder's.
    function reveal(uint32 attempt, bytes calldata scores, bytes32 salt) external {
        uint16 id = _act(attempt == 0 ? Phase.Seed : Phase.Reveal, attempt);
        require(
            scores.length == _clock.updates * Scores.BYTES_PER_UPDATE,
            WrongScoreCount(scores.length / Scores.BYTES_PER_UPDATE, _clock.updates)
        );
        uint256 seat = attempt == 0 ? id : _takeSeat(id);
        require(
            _pledges[seat] == keccak256(abi.encode(attempt, msg.sender, scores, salt)),
            CommitmentMismatch(id)
        );
        if (attempt != 0) Scores.store(_sheets[seat], scores);
        _entropy ^= salt;
        emit Revealed(id, scores, salt);
        if (_isComplete()) _close();
    }

    /// @notice While an appeal is possible, every seat is heard, and any that differs appeals.
    /// Otherwise the first majority settles the round.
    function attest(uint32 attempt, bytes32 model_, bytes32 digest_) external {
        require(!STEERED, WrongSlate());
        _attest(attempt, model_, digest_, Slate({trainers: [uint256(0), 0, 0, 0], unpaid: false}));
    }

    /// @notice As `attest`, under a selector. Seats must agree on the slate too.
    function attestAndName(uint32 attempt, bytes32 model_, bytes32 digest_, Slate calldata slate)
        external
    {
        require(STEERED && Bitmap.size(slate.trainers) <= TRAINERS, WrongSlate());
        _attest(attempt, model_, digest_, slate);
    }

    /// @notice In place of attesting, has a larger committee score the same updates. Once a round.
    function appeal(uint32 attempt) external {
        uint16 id = _act(Phase.Attest, attempt);
        require(_appealSeats() != 0, NoAppeal());
        _appeal(id);
    }

    // Anyone

    /// @notice Closes a phase that is complete or overdue, or ends an idle federation.
    function advance() external {
        _requireNotEnded();
        uint40 idleAt = _clock.lastProgress + _rules.idleSeconds;
        if (_now() > idleAt) return _end(Ending.Idle);
        require(_clock.phase != Phase.Setup, TooEarly(idleAt));
        require(_now() > _clock.deadline || _isComplete(), TooEarly(_clock.deadline));
        _close();
    }

    /// @notice After the end, sends what is left of the budget to the owner.
    function refund() external {
        require(_clock.phase == Phase.Ended, WrongPhase(_clock.phase, _clock.attempt));
        uint96 amount = budget;
        budget = 0;
        _count();
        emit Refunded(amount);
        TOKEN.safeTransfer(OWNER, amount);
    }

    function clock() external view returns (Clock memory) {
        return _clock;
    }

    function committee() public view returns (uint16[] memory seated) {
        seated = new uint16[](_clock.seats);
        for (uint256 seat = 0; seat < seated.length; ++seat) {
            seated[seat] = _committee[seat];
        }
    }

    function memberOf(address account) external view returns (Member memory, Profile memory) {
        uint16 id = _idOf(account);
        return (_members[id], _profiles[id]);
    }

    // Phases

    function _open(Phase phase, uint32 duration, uint256[4] memory due) private {
        _due.assign(due, _profiles.length);
        uint40 deadline = _now() + duration;
        (_clock.phase, _clock.deadline, _clock.waiting) = (phase, deadline, due.size());
        _clock.acted = 0;
        _count();
        emit PhaseOpened(phase, deadline, due);
    }

    /// @dev Checks that the sender is due, ticks it off and counts the caller's event.
    function _act(Phase phase, uint32 attempt) private returns (uint16 id) {
        require(
            _clock.phase == phase && _clock.attempt == attempt,
            WrongPhase(_clock.phase, _clock.attempt)
        );
        id = _idOf(msg.sender);
        require(_due.has(id), NotDue(id));
        _due.put(id, false);
        --_clock.waiting;
        if (_members[id].misses != 0) _members[id].misses = 0;
        _count();
    }

    /// @dev A round that cannot be held waits for its deadline, so that void rounds cannot spin.
    function _isComplete() private view returns (bool) {
        return _clock.waiting == 0
            && (_clock.phase != Phase.Submit || (_clock.updates != 0 && _clock.seats >= 2));
    }

    function _close() private {
        Phase phase = _clock.phase;
        if (_clock.waiting != 0) _markAbsentees(phase);
        if (phase == Phase.Seed) {
            _clock.round = 1;
            _draw(false);
        } else if (phase == Phase.Submit) {
            _openScoring();
        } else if (!_isMajority(Bitmap.count(_clock.acted))) {
            _void();
        } else if (phase == Phase.Attest) {
            if (_appealSeats() == 0) _void();
            else _settle(_proposed[0], _proposed[1]);
        } else if (phase == Phase.Score) {
            _open(Phase.Reveal, _rules.revealSeconds, _seated(_clock.acted, _staked));
        } else {
            _judge();
            _open(Phase.Attest, _rules.attestSeconds, _seated(_clock.acted, _staked));
        }
    }

    function _openScoring() private {
        uint256[4] memory present = _seated(type(uint256).max, _active);
        if (_clock.updates == 0 || _clock.seats < 2 || !_isMajority(present.size())) _void();
        else _open(Phase.Score, _rules.scoreSeconds, present);
    }

    function _attest(uint32 attempt, bytes32 model_, bytes32 digest_, Slate memory slate) private {
        uint16 id = _act(Phase.Attest, attempt);
        bool isFirst = _clock.acted == 0;
        uint256 seat = _takeSeat(id);
        emit Attested(id, model_, digest_);
        bytes32 named = STEERED ? _hash(slate) : bytes32(0);
        if (_appealSeats() == 0) {
            _pledges[seat] = keccak256(abi.encode(model_, digest_, named));
            if (_isMajority(_agreeing(_pledges[seat]))) {
                if (STEERED) _slate = slate;
                return _settle(model_, digest_);
            }
        } else if (isFirst) {
            _proposed = [model_, digest_];
            if (STEERED) _slate = slate;
        } else if (
            _proposed[0] != model_ || _proposed[1] != digest_ || (STEERED && _hash(_slate) != named)
        ) {
            _count();
            return _appeal(id);
        }
        if (_isComplete()) _close();
    }

    function _hash(Slate memory slate) private pure returns (bytes32) {
        return keccak256(abi.encode(slate));
    }

    function _appeal(uint16 id) private {
        emit Appealed(id);
        _seat(_appealSeats());
        _openScoring();
    }

    /// @return seats As many as can be judged in one transaction, or 0 if that is no more than sit.
    /// @dev Only while the lottery is frozen, and so gives one answer from scoring to settling.
    function _appealSeats() private view returns (uint256 seats) {
        seats = Math.min(_lottery.size, Scores.MAX_SEATS);
        seats = Math.min(seats, APPEAL_WORK / _clock.updates - 4);
        if (seats <= _clock.seats) return 0;
    }

    function _markAbsentees(Phase phase) private {
        uint16[] memory absent = _due.list();
        for (uint256 i = 0; i < absent.length; ++i) {
            uint16 id = absent[i];
            if (phase == Phase.Submit) _trainers.put(id, false);
            if (phase == Phase.Seed || phase == Phase.Reveal) _slash(id);
            Member storage member = _members[id];
            if (member.status != Status.Active) continue;
            if (++member.misses >= MISSES_TO_DORMANT || _profiles[id].stake < _rules.penalty) {
                member.status = Status.Dormant;
                _active.put(id, false);
                _count();
                emit WentDormant(id);
            }
        }
        _syncLotteryUnlessFrozen();
    }

    function _slash(uint16 id) private {
        uint96 amount = Math.min(_rules.penalty, _profiles[id].stake).toUint96();
        _profiles[id].stake -= amount;
        budget += amount;
        _count();
        emit Slashed(id, amount);
    }

    /// @dev The lottery was frozen before anyone committed to the salts that make this seed.
    function _seat(uint256 seats) private {
        uint32 attempt = ++_clock.attempt;
        uint16[] memory drawn = _lottery.draw(_members, _profiles.length, _seed(attempt), seats);
        for (uint256 seat = 0; seat < seats; ++seat) {
            _committee[seat] = drawn[seat];
        }
        _clock.seats = seats.toUint8();
        _count();
        emit Drawn(_clock.round, attempt, drawn, _clock.byWeight);
    }

    /// @param named Follow the slate. After a void attempt, chance decides: the slate may be to blame.
    function _draw(bool named) private {
        uint256 eligible = _lottery.size;
        _clock.byWeight = ALWAYS_BY_WEIGHT || eligible < MIN_TO_OUTVOTE;
        _clock.updates = 0;
        _seat(Math.min(_rules.committee, eligible));
        uint256[4] memory trainers = _active.load(_profiles.length);
        if (TRAINERS != 0) {
            // From the frozen list, so that nobody can join or leave to steer the choice.
            uint256[4] memory chosen = named
                ? _slate.trainers
                : Lottery.sample(_lottery.listed, _seed(_clock.attempt), TRAINERS);
            for (uint256 word = 0; word < 4; ++word) {
                trainers[word] &= chosen[word];
            }
        }
        _trainers.assign(trainers, _profiles.length);
        _open(Phase.Submit, _rules.submitSeconds, trainers);
        _syncLotteryUnlessFrozen();
    }

    function _seed(uint32 attempt) private view returns (bytes32) {
        return keccak256(abi.encode(_entropy, attempt));
    }

    function _judge() private {
        uint16[] memory authors = Bitmap.list(_trainers.load(_profiles.length));
        Verdict[] memory verdicts = Scores.medians(_sheets, committee(), _clock.acted, authors);
        uint256[] memory outcomes = Settlement.judge(verdicts, _members, _clock.byWeight);
        for (uint256 word = 0; word < outcomes.length; ++word) {
            _outcomes[word] = outcomes[word];
        }
        for (uint256 i = 0; i < verdicts.length; ++i) {
            // The committee has already waited for this author once, so one more miss is enough.
            if (!verdicts[i].valid) _members[verdicts[i].member].misses |= 1;
        }
        _count();
        emit Judged(verdicts);
    }

    function _settle(bytes32 model_, bytes32 digest_) private {
        Payout[] memory payouts = new Payout[](_clock.updates);
        (uint96 reward, uint96 left) = (STEERED && _unpaid ? 0 : _rules.roundReward, budget);
        for (uint256 i = 0; i < payouts.length; ++i) {
            Settlement.pay(_members, _outcomes[i >> 2] >> ((i & 3) << 6), reward, payouts[i]);
            left -= payouts[i].reward;
        }
        (model, digest, budget, _clock.lastProgress) = (model_, digest_, left, _now());
        if (STEERED) {
            _unpaid = _slate.unpaid;
            _count();
            emit Named(_slate.trainers, _unpaid);
        }
        _count();
        emit Settled(model_, digest_, payouts);
        if (_clock.round == _rules.rounds) return _end(Ending.RoundsDone);
        if (left < _rules.roundReward) return _end(Ending.BudgetSpent);
        ++_clock.round;
        _draw(STEERED);
    }

    function _void() private {
        _count();
        emit Voided();
        _draw(false);
    }

    function _end(Ending reason) private {
        delete _due;
        (_clock.phase, _clock.waiting) = (Phase.Ended, 0);
        _count();
        emit Ended(reason);
    }

    // Seats

    function _takeSeat(uint16 id) private returns (uint256 seat) {
        while (_committee[seat] != id) ++seat;
        _clock.acted |= Bitmap.bit(seat).toUint32();
    }

    /// @return set The members on the seats in `mask` who are also `among`.
    function _seated(uint256 mask, uint256[4] storage among)
        private
        view
        returns (uint256[4] memory set)
    {
        uint16[] memory seated = committee();
        for (uint256 seat = 0; seat < seated.length; ++seat) {
            uint16 id = seated[seat];
            if ((mask >> seat) & 1 != 0 && among.has(id)) set[id >> 8] |= Bitmap.bit(id & 255);
        }
    }

    function _agreeing(bytes32 attestation) private view returns (uint256 seats) {
        uint256 acted = _clock.acted;
        for (uint256 seat = 0; acted >> seat != 0; ++seat) {
            if ((acted >> seat) & 1 != 0 && _pledges[seat] == attestation) ++seats;
        }
    }

    function _isMajority(uint256 seats) private view returns (bool) {
        return 2 * seats > _clock.seats;
    }

    function _owesReveal(uint16 id) private view returns (bool) {
        Phase phase = _clock.phase;
        if (phase == Phase.Score) {
            return _seated(_clock.acted, _staked)[id >> 8] & Bitmap.bit(id & 255) != 0;
        }
        return (phase == Phase.Seed || phase == Phase.Reveal) && _due.has(id);
    }

    // Bookkeeping

    function _activate(uint16 id, string calldata url) private {
        require(bytes(url).length <= MAX_URL, TextTooLong(bytes(url).length, MAX_URL));
        _profiles[id].url = url;
        _members[id].misses = 0;
        _setStatus(id, Status.Active);
    }

    function _setStatus(uint16 id, Status status) private {
        _members[id].status = status;
        _active.put(id, status == Status.Active);
        _syncLotteryUnlessFrozen();
    }

    function _syncLotteryUnlessFrozen() private {
        if (_clock.phase == Phase.Setup || _clock.phase == Phase.Submit) {
            _lottery.sync(_active, _members, _profiles.length);
        }
    }

    function _pull(uint96 amount) private {
        uint256 before = TOKEN.balanceOf(address(this));
        TOKEN.safeTransferFrom(msg.sender, address(this), amount);
        uint256 received = TOKEN.balanceOf(address(this)) - before;
        require(received == amount, TokenTakesFees(amount, received));
    }

    /// @dev Judging an update costs up to 2,500 gas times (seats + 4), and judging them all must
    /// fit in one transaction of 2**24.
    function _memberLimit(uint256 seats) private view returns (uint256) {
        uint256 updates = JUDGING_WORK / (seats + 4);
        return TRAINERS != 0 && TRAINERS <= updates ? Bitmap.CAPACITY : updates;
    }

    function _idOf(address account) private view returns (uint16) {
        require(_ids[account] != 0, NotAdmitted(account));
        return _ids[account] - 1;
    }

    function _requireOpenToOwner() private view {
        require(msg.sender == OWNER, NotOwner(msg.sender));
        _requireNotEnded();
    }

    function _requireNotEnded() private view {
        require(_clock.phase != Phase.Ended, WrongPhase(Phase.Ended, _clock.attempt));
    }

    /// @dev Goes with every event.
    function _count() private {
        unchecked {
            ++_clock.events;
        }
    }

    function _now() private view returns (uint40) {
        return block.timestamp.toUint40();
    }
}
