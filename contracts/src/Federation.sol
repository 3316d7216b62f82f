// SPDX-License-Identifier: Apache-2.0
pragma solidity ^0.8.28;

import {IERC20} from "@openzeppelin/contracts/token/ERC20/IERC20.sol";
import {SafeERC20} from "@openzeppelin/contracts/token/ERC20/utils/SafeERC20.sol";
import {Math} from "@openzeppelin/contracts/utils/math/Math.sol";
import {SafeCast} from "@openzeppelin/contracts/utils/math/SafeCast.sol";
import {Address} from "@openzeppelin/contracts/utils/Address.sol";
import {FederationState} from "./FederationState.sol";
import {Governance} from "./Governance.sol";
import {Bitmap} from "./libraries/Bitmap.sol";
import {Draw} from "./libraries/Draw.sol";
import {Settlement} from "./libraries/Settlement.sol";
import {Signatures} from "./libraries/Signatures.sol";

/// @notice One training job: its members, its rounds and its budget.
/// @dev Where all are present and agree, a round is `register` and `settle`. Otherwise validators
/// `commit`, `reveal` and `attest` on the chain, where each can be held to a deadline.
/// The call that completes a phase also closes it, so its gas cannot be estimated beforehand.
contract Federation is FederationState {
    using Bitmap for uint256[4];
    using SafeCast for uint256;
    using SafeERC20 for IERC20;

    uint16 private constant VERSION = 4;
    uint256 private constant MAX_COMMITTEE = 15;
    uint256 private constant APPEAL_COMMITTEE = 31;
    uint256 private constant MIN_TO_OUTVOTE = 3;
    uint256 private constant SCORE_BYTES = 4;
    uint256 private constant SEEDERS = 32;
    uint256 private constant MISSES_TO_DORMANT = 2;
    uint256 private constant INVALID_TO_SUSPEND = 3;
    uint256 private constant MAX_DOUBLINGS = 6;
    uint256 private constant EVERYONE = 10_000;

    address private immutable GOVERNANCE;

    /// @param charter The SHA-256 of the document that fixes the task's code, schema and settings.
    /// @param digest The SHA-256 of the model's plain tensors.
    constructor(IERC20 token, bytes32 charter, bytes32 model_, bytes32 digest, Rules memory rules)
        FederationState(msg.sender, token)
    {
        _requireWithin("rounds", rules.rounds, 1, MAX_ROUNDS);
        _requireWithin("minMembers", rules.minMembers, 2, Bitmap.CAPACITY);
        _requireWithin("committee", rules.committee, 3, MAX_COMMITTEE);
        _requireWithin("trainers", rules.trainers, rules.usesSelector ? 1 : 0, Bitmap.CAPACITY);
        _requireWithin("roundReward", rules.roundReward, 1, MAX_TOKENS / rules.rounds);
        _requireWithin("roundFees", rules.roundFees, 0, rules.roundReward);
        _requireWithin("stake", rules.stake, 1, MAX_TOKENS / Bitmap.CAPACITY);
        _requireWithin("penalty", rules.penalty, rules.roundReward + 1, rules.stake);
        _requireWithin("quorum", rules.quorum, rules.trainers == 0 ? 1 : EVERYONE, EVERYONE);
        _requireWithin("modelPrice", rules.modelPrice, 0, rules.isOpen ? 0 : MAX_TOKENS >> 10);
        uint256 longest = uint256(rules.submitSeconds) + rules.scoreSeconds + rules.revealSeconds
            + rules.attestSeconds;
        _requireWithin("idleSeconds", rules.idleSeconds, longest + 1, type(uint32).max);

        (_rules, model) = (rules, model_);
        GOVERNANCE = address(new Governance(msg.sender, token));
        _clock.lastProgress = _now();
        emit Created(_next(), VERSION, msg.sender, address(token), charter, model_, digest, rules);
    }

    /// @notice Every function of `Governance` is called at this address.
    // slither-disable-next-line unused-return
    fallback() external {
        require(msg.sig != Governance.enact.selector, WrongPhase(_clock.phase, _clock.attempt));
        Address.functionDelegateCall(GOVERNANCE, msg.data);
    }

    /* THE OWNER */

    function fund(uint96 amount) external onlyOwner {
        _requireWithin("amount", amount, 0, MAX_TOKENS - budget);
        budget += amount;
        emit Funded(_next(), amount);
        _pull(amount);
    }

    /* MEMBERSHIP */

    /// @notice Stakes, and takes part from the next round on.
    function join(string calldata url) external running {
        uint16 id = _idOf(msg.sender);
        Status status = _members[id].status;
        require(status == Status.Admitted || status == Status.Left, WrongStatus(status));
        require(budget >= _rules.roundReward, NotFunded(budget, _rules.roundReward));

        uint96 lacking = _rules.stake - _wallets[id].stake;
        _wallets[id].stake += lacking;
        _activate(id, url);
        emit Joined(_next(), id, url);
        if (_clock.phase == Phase.Setup && _activeSet().size() >= _rules.minMembers) {
            (_clock.round, _clock.lastProgress) = (1, _now());
            _openSeed();
        }
        _pull(lacking);
    }

    /// @notice Ends dormancy, and sets the member's overlay address.
    function reportBack(string calldata url) external running {
        uint16 id = _idOf(msg.sender);
        require(_isStaked(id), WrongStatus(_members[id].status));
        uint96 stake = _wallets[id].stake;
        require(stake >= _rules.penalty, Understaked(stake, _rules.penalty));

        _activate(id, url);
        emit ReportedBack(_next(), id, url);
    }

    /// @notice Returns the stake. Only a part of the seed that is still to be revealed holds it.
    /// @dev An open federation keeps it until the end, so that a new identity costs a new stake.
    function leaveFederation() external {
        uint16 id = _idOf(msg.sender);
        Status status = _members[id].status;
        require(_isStaked(id) || _wallets[id].stake != 0, WrongStatus(status));
        bool isDue = _due.has(id);
        if (_clock.phase == Phase.Seed) require(isDue || !_asked.has(id), RevealDue(id));
        if (_clock.phase == Phase.SeedReveal) require(!isDue, RevealDue(id));

        uint96 stake = _rules.isOpen && _clock.phase != Phase.Ended ? 0 : _wallets[id].stake;
        _wallets[id].stake -= stake;
        if (status != Status.Removed) _members[id].status = Status.Left;
        _active.remove(id);
        _due.remove(id);
        if (isDue) _asked.remove(id);
        emit Left(_next(), id, stake);
        TOKEN.safeTransfer(msg.sender, stake);
    }

    function claim() external {
        uint16 id = _idOf(msg.sender);
        uint96 amount = _standings[id].rewards - _wallets[id].claimed;
        _wallets[id].claimed += amount;
        emit Claimed(_next(), id, amount);
        TOKEN.safeTransfer(msg.sender, amount);
    }

    /// @notice With a majority of active members, replaces the current model by an earlier one.
    /// @dev Votes lapse when a round settles. The audit checks that the target is an earlier model.
    function voteRevert(bytes32 model_, bytes32 digest) external {
        uint16 id = _idOf(msg.sender);
        Phase phase = _clock.phase;
        require(_active.has(id), WrongStatus(_members[id].status));
        require(Phase.Submit <= phase && phase <= Phase.Attest, WrongPhase(phase, _clock.attempt));
        require(model_ != model, AlreadyTheModel(model));

        bytes32 proposal = keccak256(abi.encode(_clock.round, model, model_, digest));
        _revertVotes[proposal].add(id);
        emit RevertVoted(_next(), id, model_, digest);
        uint256[4] memory active = _activeSet();
        if (2 * active.both(_revertVotes[proposal].below(_admitted)).size() > active.size()) {
            delete _revertVotes[proposal];
            model = model_;
            emit Reverted(_next(), model_, digest);
            _void();
        }
    }

    /* THE SEED */

    /// @param commitment keccak256(abi.encode(sender, salt)).
    function commitSeed(bytes32 commitment) external {
        uint16 id = _senderActs(Phase.Seed, _clock.attempt);
        _commitments[id] = commitment;
        emit SeedCommitted(_next(), id, commitment);
        _closeIfComplete();
    }

    function revealSeed(bytes32 salt) external {
        uint16 id = _senderActs(Phase.SeedReveal, _clock.attempt);
        require(_commitments[id] == keccak256(abi.encode(msg.sender, salt)), CommitmentMismatch(id));
        _seed ^= keccak256(abi.encode(id, salt));
        emit SeedRevealed(_next(), id, salt);
        _closeIfComplete();
    }

    /* A ROUND */

    /// @notice Records updates. Those of members who are not due are passed over, so that no batch
    /// can spoil another.
    function register(uint32 attempt, Signed[] calldata updates) external {
        _requireStage(Phase.Submit, attempt);
        (bytes32 domain, bytes32 base, bytes32 all) = (Signatures.domain(), model, _updatesHash);
        for (uint256 i = 0; i < updates.length; ++i) {
            Signed calldata update = updates[i];
            if (!_due.has(update.member)) continue;
            _requireSigned(update, Signatures.update(domain, attempt, base, update));
            _tickOff(update.member);
            all = keccak256(abi.encode(all, update.member, update.hash, update.declaration));
            emit Submitted(_next(), update.member, update.hash, update.declaration);
        }
        _updatesHash = all;
        _closeIfComplete();
    }

    /// @notice Settles the round on every validator's signature.
    /// @param sheets The scores of each, in the committee's order. They are only recorded.
    /// @param signatures Likewise, each as `r` and `vs` (EIP-2098).
    function settle(
        uint32 attempt,
        Outcome calldata outcome,
        bytes calldata sheets,
        bytes32[2][] calldata signatures
    ) external {
        _requireStage(Phase.Score, attempt);
        uint256 count = _progress.validators;
        _requireWithin("signatures", signatures.length, count, count);
        _requireLength(sheets, count * SCORE_BYTES);
        bytes32 message = Signatures.agreement(attempt, _updatesHash, _checkedHash(outcome), sheets);
        for (uint256 place = 0; place < count; ++place) {
            _requireSigner(_committee[place], message, signatures[place][0], signatures[place][1]);
        }
        emit Agreed(_next(), sheets);
        _settle(outcome);
    }

    /// @param commitments Each hash is keccak256(abi.encode(attempt, validator, scores, salt)).
    function commit(uint32 attempt, Signed[] calldata commitments) external {
        _requireStage(Phase.Score, attempt);
        for (uint256 i = 0; i < commitments.length; ++i) {
            Signed calldata signed = commitments[i];
            if (!_due.has(signed.member)) continue;
            _requireSigned(signed, Signatures.commitment(attempt, _updatesHash, signed.hash));
            _tickOff(signed.member);
            _commitments[signed.member] = signed.hash;
            emit Committed(_next(), signed.member, signed.hash);
        }
        _closeIfComplete();
    }

    function reveal(uint32 attempt, Sheet[] calldata sheets) external {
        _requireStage(Phase.Reveal, attempt);
        for (uint256 i = 0; i < sheets.length; ++i) {
            (uint16 id, bytes calldata scores) = (sheets[i].member, sheets[i].scores);
            if (!_due.has(id)) continue;
            _requireLength(scores, SCORE_BYTES);
            bytes memory opened = abi.encode(attempt, _members[id].account, scores, sheets[i].salt);
            require(_commitments[id] == keccak256(opened), CommitmentMismatch(id));
            _tickOff(id);
            emit Revealed(_next(), id, scores, sheets[i].salt);
        }
        _closeIfComplete();
    }

    /// @notice Shows that a validator signed another commitment too, as it must to copy the scores
    /// that others opened to it. It loses its fee.
    function expose(uint32 attempt, Signed calldata other) external {
        _requireStage(Phase.Attest, attempt);
        uint16 id = other.member;
        require(_asked.has(id) && _commitments[id] != other.hash, NoContradiction(id));
        _requireSigned(other, Signatures.commitment(attempt, _updatesHash, other.hash));

        uint256 place = 0;
        while (_committee[place] != id) ++place;
        _progress.exposed |= Bitmap.bit(place).toUint32();
        emit Exposed(_next(), id);
    }

    /// @notice A final committee settles by majority. Any other must be unanimous, and attesting
    /// another outcome than the earlier validators did is an appeal.
    function attest(uint32 attempt, Outcome calldata outcome) external {
        uint16 id = _senderActs(Phase.Attest, attempt);
        bytes32 hash = _attestations[id] = _checkedHash(outcome);
        emit Attested(_next(), id, outcome.model, outcome.digest, hash);

        uint16[] memory attesters = _actedSet().list();
        uint256 agreeing = 0;
        for (uint256 i = 0; i < attesters.length; ++i) {
            if (_attestations[attesters[i]] == hash) ++agreeing;
        }
        if (_isQuorum(agreeing)) _settle(outcome);
        else if (!_progress.isFinal && agreeing < attesters.length) _appeal(id);
        else _closeIfComplete();
    }

    /// @notice In place of attesting, has a larger committee score the same updates.
    function appeal(uint32 attempt) external {
        uint16 id = _senderActs(Phase.Attest, attempt);
        require(!_progress.isFinal, NoAppeal(_progress.validators));
        _appeal(id);
    }

    /* ANYONE */

    /// @notice Closes a phase that is complete or overdue, or ends an idle federation. One that
    /// ran out of rounds or budget goes on once it has both again.
    function advance() external {
        if (_clock.phase == Phase.Ended && _ending <= Ending.BudgetSpent && _canGoOn()) {
            _clock.lastProgress = _now();
            emit Resumed(_next());
            return _openNextRound();
        }
        _requireRunning();
        uint40 idleAt = _clock.lastProgress + _rules.idleSeconds;
        if (_now() > idleAt) return _end(Ending.Idle);
        require(_clock.phase != Phase.Setup, TooEarly(idleAt));
        require(_now() > _clock.deadline || _isComplete(), TooEarly(_clock.deadline));
        _close();
    }

    /// @notice After the end, sends what is left of the budget to the owner.
    function refund() external {
        _requireStage(Phase.Ended, _clock.attempt);
        uint96 amount = budget;
        budget = 0;
        emit Refunded(_next(), amount);
        TOKEN.safeTransfer(OWNER, amount);
    }

    function clock() external view returns (Clock memory) {
        return _clock;
    }

    function updatesHash() external view returns (bytes32) {
        return _updatesHash;
    }

    function committee() public view returns (uint16[] memory ids) {
        ids = new uint16[](_progress.validators);
        for (uint256 place = 0; place < ids.length; ++place) {
            ids[place] = _committee[place];
        }
    }

    function memberOf(address account)
        external
        view
        returns (Standing memory, Wallet memory, Member memory)
    {
        uint16 id = _idOf(account);
        return (_standings[id], _wallets[id], _members[id]);
    }

    /* OPENING PHASES */

    function _open(Phase phase, uint32 duration, uint256[4] memory due) private {
        _asked.assign(due, _admitted);
        _due.assign(due, _admitted);
        (_clock.phase, _clock.deadline) = (phase, _now() + duration);
        emit PhaseOpened(_next(), phase, _clock.deadline, due);
    }

    function _openSeed() private {
        _open(Phase.Seed, _rules.revealSeconds, Bitmap.from(_activeSet().list(), SEEDERS));
    }

    /// @dev Between attempts, so that nothing changes under a round's feet.
    // slither-disable-next-line unused-return
    function _enact() private {
        if (_passed.length == 0) return;
        Address.functionDelegateCall(GOVERNANCE, abi.encodeCall(Governance.enact, ()));
    }

    function _openNextRound() private {
        ++_clock.round;
        _openRound(0);
    }

    function _openRound(uint32 voids) private {
        delete _progress;
        _progress.voids = voids;
        if (_roster < _admitted) _openSeed();
        else _openSubmission();
    }

    /// @dev After a void attempt, chance picks the trainers: the selector's may be to blame.
    function _openSubmission() private {
        _drawCommittee();
        uint256[4] memory trainers = _active.below(_roster);
        if (_rules.usesSelector && _clock.round > 1 && _progress.voids == 0) {
            trainers = trainers.both(_named.below(_roster));
        } else if (_rules.trainers != 0) {
            bytes32 seed = keccak256(abi.encode(~_seed, _clock.round, _progress.voids));
            trainers = Draw.trainers(trainers, _roster, seed, _rules.trainers);
        }
        _updatesHash = model;
        _open(Phase.Submit, _rules.submitSeconds, trainers);
    }

    /// @param redraw Replace whoever is no longer eligible, or enlarge the committee for an appeal.
    function _openScoring(bool redraw) private {
        if (redraw) _drawCommittee();
        if (_progress.validators < 2) return _void();
        _open(Phase.Score, _rules.scoreSeconds, Bitmap.from(committee(), APPEAL_COMMITTEE));
    }

    /// @dev The committee is the largest after an appeal or a void attempt, and if too many members
    /// are barred. Only a second void attempt changes the queue, so that hostile validators can
    /// neither redraw at will nor stall for ever.
    function _drawCommittee() private {
        (uint24 round, uint32 voids) = (_clock.round, _progress.voids);
        uint16[] memory eligible = _active.below(_roster).list();
        uint256 largest = Math.min(eligible.length, APPEAL_COMMITTEE);
        bytes32 seed = keccak256(abi.encode(_seed, round, voids > 1 ? voids : 0));
        uint16[] memory first = new uint16[](0);
        uint256 count = 0;
        if (!_progress.appealed && voids == 0) {
            uint256 size = Math.min(_rules.committee, largest);
            (first, count) = Draw.validators(eligible, _weights, _members, seed, round, size);
        }
        if (count < MIN_TO_OUTVOTE) {
            // slither-disable-next-line unused-return
            (first,) = Draw.validators(eligible, _weights, _members, seed, round, largest);
            count = largest;
        }

        for (uint256 place = 0; place < count; ++place) {
            _committee[place] = first[place];
        }
        (_progress.validators, _progress.isFinal) = (count.toUint8(), count == largest);
        _progress.exposed = 0;
        emit Drawn(_next(), _clock.round, ++_clock.attempt, committee(), count == largest);
    }

    function _appeal(uint16 id) private {
        (_progress.appealed, _progress.appellant) = (true, id);
        emit Appealed(_next(), id);
        _openScoring(true);
    }

    function _void() private {
        emit Voided(_next());
        _enact();
        _openRound(_progress.voids + 1);
    }

    /* CLOSING PHASES */

    /// @dev A phase that cannot lead anywhere waits for its deadline, so that nothing spins.
    function _isComplete() private view returns (bool) {
        if (!_due.below(_admitted).isEmpty()) return _hasEnoughUpdates();
        if (_clock.phase == Phase.Submit && (_progress.validators < 2 || _progress.voids > 1)) {
            return false;
        }
        return !_asked.below(_admitted).isEmpty();
    }

    /// @dev Members without reputation do not count, or worthless updates could close rounds. A
    /// retry waits for everyone, since a secure sum must have the same authors again.
    function _hasEnoughUpdates() private view returns (bool) {
        if (_rules.quorum == EVERYONE || _clock.phase != Phase.Submit) return false;
        if (_progress.voids != 0 || _progress.validators < 2) return false;
        uint16[] memory asked = _asked.below(_admitted).list();
        (uint256 trusted, uint256 present) = (0, 0);
        unchecked {
            for (uint256 i = 0; i < asked.length; ++i) {
                if (_standings[asked[i]].reputation == 0 && !_rules.paysByWeight) continue;
                ++trusted;
                if (!_due.has(asked[i])) ++present;
            }
            return present >= MIN_TO_OUTVOTE && present * EVERYONE >= trusted * _rules.quorum;
        }
    }

    function _closeIfComplete() private {
        if (_isComplete()) _close();
    }

    function _close() private {
        Phase phase = _clock.phase;
        uint256[4] memory acted = _actedSet();
        if (_hasEnoughUpdates()) return _closeSubmission(acted); // Stragglers miss nothing.
        uint16[] memory absent = _due.below(_admitted).list();
        if (phase == Phase.SeedReveal) _slash(absent, acted.list());
        for (uint256 i = 0; i < absent.length; ++i) {
            if (Phase.Score <= phase && phase <= Phase.Attest) _bar(absent[i]);
            _noteMiss(absent[i]);
        }

        if (phase == Phase.Seed && acted.size() > absent.length) {
            _roster = _admitted;
            _open(Phase.SeedReveal, _rules.revealSeconds, acted);
        } else if (phase == Phase.SeedReveal && !acted.isEmpty()) {
            _openSubmission();
        } else if (phase == Phase.Seed || phase == Phase.SeedReveal) {
            _openSeed();
        } else if (phase == Phase.Submit) {
            _closeSubmission(acted);
        } else {
            _closeValidation(phase, acted);
        }
    }

    function _closeSubmission(uint256[4] memory authors) private {
        if (authors.isEmpty()) return _void();
        _authors.assign(authors, _admitted);
        _progress.updates = authors.size().toUint16();
        uint256[4] memory gone = Bitmap.from(committee(), APPEAL_COMMITTEE).without(_activeSet());
        _openScoring(_progress.validators < 2 || !gone.isEmpty());
    }

    /// @dev Attesting closes here only if no outcome has a quorum.
    function _closeValidation(Phase phase, uint256[4] memory acted) private {
        uint256[4] memory staying = acted.both(_activeSet());
        if (phase == Phase.Attest && acted.size() == _progress.validators) _void();
        else if (phase == Phase.Attest || !_isQuorum(staying.size())) _openScoring(true);
        else if (phase == Phase.Score) _open(Phase.Reveal, _rules.revealSeconds, staying);
        else _open(Phase.Attest, _rules.attestSeconds, staying);
    }

    /// @dev Those who kept their word share the penalty. With none, nobody could have gained.
    function _slash(uint16[] memory withholders, uint16[] memory revealers) private {
        if (withholders.length == 0 || revealers.length == 0) return;
        uint96 each = 0;
        for (uint256 i = 0; i < withholders.length; ++i) {
            uint16 id = withholders[i];
            uint256 part = Math.min(_rules.penalty, _wallets[id].stake) / revealers.length;
            // The remainder stays in the stake, so that all that is taken is paid out.
            // slither-disable-next-line divide-before-multiply
            uint96 amount = (part * revealers.length).toUint96();
            each += part.toUint96();
            _wallets[id].stake -= amount;
            _members[id].barredUntil = type(uint24).max;
            emit Slashed(_next(), id, amount);
            emit Barred(_next(), id, type(uint24).max);
        }
        for (uint256 i = 0; i < revealers.length; ++i) {
            _standings[revealers[i]].rewards += each;
            emit Compensated(_next(), revealers[i], each);
        }
    }

    /// @dev For the rest of this round, and twice as many rounds with each further lapse.
    function _bar(uint16 id) private {
        Member storage member = _members[id];
        uint256 until = _clock.round + Bitmap.bit(member.lapses);
        member.barredUntil = Math.max(until, member.barredUntil).toUint24();
        if (member.lapses < MAX_DOUBLINGS) ++member.lapses;
        emit Barred(_next(), id, member.barredUntil);
    }

    /// @dev A secure sum needs every share, so whoever spoils it must hold none next time. Unless
    /// that validator agrees, this takes a majority of the larger committee.
    function _barBlamed(Outcome calldata outcome) private {
        for (uint256 place = 0; place < _progress.validators; ++place) {
            if (outcome.unpaidValidators & Bitmap.bit(place) == 0) continue;
            emit Blamed(_next(), _committee[place], outcome.digest);
            _bar(_committee[place]);
        }
    }

    function _noteMiss(uint16 id) private {
        if (!_active.has(id)) return;
        bool isUnderstaked = _wallets[id].stake < _rules.penalty;
        if (++_members[id].misses >= MISSES_TO_DORMANT || isUnderstaked) _makeDormant(id, 0);
    }

    /* SETTLEMENT */

    /// @dev A round in which no update is accepted is void, and changes nobody's standing.
    function _settle(Outcome calldata outcome) private {
        uint16[] memory authors = _authors.below(_admitted).list();
        Settlement.Terms memory terms = Settlement.Terms({
            reward: _unpaid ? 0 : _rules.roundReward - _rules.roundFees,
            byWeight: _rules.paysByWeight || _progress.validators < MIN_TO_OUTVOTE,
            forfeiting: outcome.groundlessAppeal && _progress.appealed
                ? _progress.appellant
                : Bitmap.CAPACITY
        });
        (uint256[] memory payouts, uint96 paid) =
            Settlement.settle(authors, outcome.medians, _weights, _standings, terms);
        if (payouts.length == 0) {
            if (_rules.secureAggregation) _barBlamed(outcome);
            return _void();
        }

        (uint96[] memory fees, uint96 feesPaid) = _payFees(outcome.unpaidValidators);
        (model, _clock.lastProgress) = (outcome.model, _now());
        budget -= paid + feesPaid;
        if (_rules.usesSelector) {
            _named.assign(outcome.nextTrainers, _admitted);
            _unpaid = outcome.nextUnpaid;
        }
        emit Settled(_next(), outcome, payouts, fees, msg.sender);
        for (uint256 i = 0; i < authors.length; ++i) {
            uint256 invalid = _standings[authors[i]].invalid;
            if (invalid >= INVALID_TO_SUSPEND) _suspend(authors[i], invalid);
        }

        _enact();
        if (_canGoOn()) _openNextRound();
        else _end(_clock.round == _rules.rounds ? Ending.RoundsDone : Ending.BudgetSpent);
    }

    /// @dev The validator who sends this transaction gets a second part, towards its gas.
    function _payFees(uint256 unpaid) private returns (uint96[] memory fees, uint96 total) {
        fees = new uint96[](_progress.validators);
        uint96 part = _rules.roundFees / (_progress.validators + 1);
        unpaid |= _progress.exposed;
        for (uint256 place = 0; place < fees.length; ++place) {
            if (unpaid & Bitmap.bit(place) != 0) continue;
            uint16 id = _committee[place];
            Member storage member = _members[id];
            if (member.lapses != 0) --member.lapses;
            fees[place] = member.account == msg.sender ? part + part : part;
            _standings[id].rewards += fees[place];
            total += fees[place];
        }
    }

    /// @dev For twice as many attempts with each further invalid update.
    function _suspend(uint16 id, uint256 invalid) private {
        uint256 doublings = Math.min(invalid - INVALID_TO_SUSPEND, MAX_DOUBLINGS);
        uint256 until = _clock.attempt + 2 * Bitmap.bit(doublings);
        _makeDormant(id, until.toUint32());
    }

    /* BOOKKEEPING */

    function _activate(uint16 id, string calldata url) private {
        Member storage member = _members[id];
        require(_clock.attempt >= member.suspendedUntil, Suspended(member.suspendedUntil));
        _requireWithin("url", bytes(url).length, 0, 256);
        (member.status, member.misses) = (Status.Active, 0);
        _active.add(id);
    }

    function _makeDormant(uint16 id, uint32 suspendedUntil) private {
        _members[id].suspendedUntil = suspendedUntil;
        if (!_isStaked(id)) return;
        _members[id].status = Status.Dormant;
        _active.remove(id);
        emit WentDormant(_next(), id, suspendedUntil);
    }

    function _senderActs(Phase phase, uint32 attempt) private returns (uint16 id) {
        _requireStage(phase, attempt);
        id = _idOf(msg.sender);
        require(_due.has(id), NotDue(id));
        _tickOff(id);
    }

    function _tickOff(uint16 id) private {
        _due.remove(id);
        if (_members[id].misses != 0) _members[id].misses = 0;
    }

    /* CHECKS AND VIEWS */

    function _activeSet() private view returns (uint256[4] memory) {
        return _active.below(_admitted);
    }

    function _actedSet() private view returns (uint256[4] memory) {
        return _asked.below(_admitted).without(_due.below(_admitted));
    }

    function _canGoOn() private view returns (bool) {
        return _clock.round < _rules.rounds && budget >= _rules.roundReward;
    }

    function _isQuorum(uint256 count) private view returns (bool) {
        return _progress.isFinal ? 2 * count > _progress.validators : count == _progress.validators;
    }

    function _checkedHash(Outcome calldata outcome) private view returns (bytes32) {
        _requireLength(outcome.medians, Settlement.MEDIAN_BYTES);
        _requireWithin("nextTrainers", Bitmap.size(outcome.nextTrainers), 0, _rules.trainers);
        return keccak256(abi.encode(outcome));
    }

    function _requireLength(bytes calldata scores, uint256 bytesPerUpdate) private view {
        uint256 length = bytesPerUpdate * _progress.updates;
        _requireWithin("scores", scores.length, length, length);
    }

    function _requireSigned(Signed calldata signed, bytes32 message) private view {
        _requireSigner(signed.member, message, signed.r, signed.vs);
    }

    function _requireSigner(uint16 id, bytes32 message, bytes32 r, bytes32 vs) private view {
        require(Signatures.isBy(_members[id].account, message, r, vs), WrongSignature(id));
    }

    function _requireStage(Phase phase, uint32 attempt) private view {
        require(
            _clock.phase == phase && _clock.attempt == attempt,
            WrongPhase(_clock.phase, _clock.attempt)
        );
    }
}
