// SPDX-License-Identifier: Apache-2.0
pragma solidity ^0.8.28;

/// @notice The types, events and errors of a federation.
/// @dev Safety assumes that:
/// - one of the members who make the seed is honest;
/// - one validator of each committee is honest, as is a majority of the larger committee to which
///   it can appeal;
/// - the token neither rebases nor charges fees.
/// A captured round decides one model, one round's reward, one bounded change of each author's
/// standing and, under a selector, who trains next. It takes no stake. Only under secure
/// aggregation can it bar validators, and then only its own.
/// A majority of the members, by number and by weight, can amend the federation. It can give a
/// member's stake to another key only while that member is dormant.
///
/// Liveness assumes that:
/// - an honest member can get a transaction mined before a deadline;
/// - someone calls `advance` when a deadline has passed. Getting tokens out assumes only this.
interface IFederation {
    enum Phase {
        Setup,
        Seed,
        Submit,
        Score,
        Reveal,
        Attest,
        Ended,
        SeedReveal // Follows Seed. It is last so that the others keep their numbers.
    }

    enum Status {
        Admitted,
        Active,
        Dormant,
        Left,
        Removed
    }

    enum Ending {
        RoundsDone,
        BudgetSpent,
        Idle,
        Voted
    }

    enum Change {
        Admit,
        Remove,
        ReplaceKey,
        Weight,
        Settings,
        Rounds,
        End
    }

    struct Amendment {
        Change change;
        address account; // Whom it is about, if anyone.
        address successor; // The new key's address.
        uint32 amount; // A weight, or how many rounds to add.
        string name; // Of a new member.
    }

    struct Proposal {
        Amendment amendment;
        uint40 expires; // 0 once it has passed.
        bool isOwners;
        uint256[4] votes; // In favour.
    }

    struct Predecessor {
        uint256 chainId;
        address federation;
        uint64 firstBlock;
        uint24 round;
        bytes32 model;
    }

    struct Rules {
        uint24 rounds;
        uint16 minMembers;
        uint8 committee;
        uint16 trainers; // How many train in a round; 0 for all.
        bool usesSelector; // Each round's outcome names the next trainers, in place of a draw.
        bool paysByWeight; // Every valid update is accepted, and scores do not count.
        bool secureAggregation; // Validators get shares of the updates, and open only their sum.
        uint96 roundReward;
        uint96 roundFees; // The validators' part of the round's reward.
        uint96 stake;
        uint96 penalty;
        uint32 submitSeconds;
        uint32 scoreSeconds;
        uint32 revealSeconds;
        uint32 attestSeconds;
        uint32 idleSeconds;
        uint16 quorum; // The part of the trainers whose updates close a round, in 10,000ths.
        bool isOpen; // Anyone may enrol.
        uint96 modelPrice; // 0 if models are not for sale.
    }

    struct Sale {
        address buyer; // 0 once it has cancelled.
        uint40 expires;
        bool isHeld; // The price is neither shared out nor returned.
    }

    struct Clock {
        Phase phase;
        uint24 round;
        uint32 attempt; // Counts committees. A round can need several.
        uint40 deadline;
        uint40 lastProgress;
        uint32 events; // Lets a reader of the logs see that it has them all.
    }

    /// @dev What holds for the current round only.
    struct Progress {
        uint16 updates;
        uint8 validators;
        bool isFinal; // No larger committee can be had, so a majority decides.
        bool appealed;
        uint16 appellant;
        uint32 exposed; // A bit for each validator who signed two commitments.
        uint32 voids;
    }

    /// @dev Whether a member takes part, in one word.
    struct Member {
        address account;
        Status status;
        uint8 misses; // Deadlines missed in a row.
        uint8 lapses; // Deadlines missed as a validator, less the fees earned since.
        uint24 barredUntil; // The first round in which it is drawn as a validator again.
        uint32 suspendedUntil; // The first attempt in which it can report back.
    }

    /// @dev What its updates have earned, in one word.
    struct Standing {
        uint96 rewards;
        uint16 reputation;
        int16 contribution; // Its Shapley values so far, against an average member's.
        uint16 evidence; // How much the rounds behind that figure tell.
        uint32 invalid; // Updates in a row that were missing or refused.
    }

    struct Wallet {
        uint96 stake;
        uint96 claimed;
    }

    /// @dev A member's word, which anyone may bring to the chain.
    struct Signed {
        uint16 member;
        bytes32 hash; // Of an update's manifest (its norms, if it is secret), or of scores.
        bytes8 declaration; // With an update: its author's loss and seconds, as float32s, or 0.
        bytes32 r;
        bytes32 vs;
    }

    /// @dev Four bytes an update, in the order of member numbers: the shared score and the hold-out
    /// score, each a big-endian int16. The lowest value in either is no score.
    struct Sheet {
        uint16 member;
        bytes scores;
        bytes32 salt;
    }

    /// @dev What validators agree on. It follows from their sheets and the updates.
    struct Outcome {
        bytes32 model;
        bytes32 digest;
        bytes medians; // As a sheet, with two more bytes an update for the validators' spread.
        uint32 unpaidValidators; // A bit for each place. If a secure sum failed: who is to blame.
        bool groundlessAppeal;
        uint256[4] nextTrainers; // Under a selector.
        bool nextUnpaid; // That choice rests on members' own word, so it must earn them nothing.
        bytes32 evaluation; // Of the base model, from a secure sum and under the federation's key.
    }

    // Each event starts with its number.
    event Created(
        uint32 number,
        uint16 version,
        address owner,
        address token,
        bytes32 charter,
        bytes32 model,
        bytes32 digest,
        Rules rules
    );
    event Funded(uint32 number, uint96 amount);
    event Admitted(uint32 number, uint16 member, address account, uint32 weight, string name);
    event Joined(uint32 number, uint16 member, string url);
    event ReportedBack(uint32 number, uint16 member, string url);
    event WentDormant(uint32 number, uint16 member, uint32 suspendedUntil);
    event Barred(uint32 number, uint16 member, uint24 until);
    event Left(uint32 number, uint16 member, uint96 stake);
    event Slashed(uint32 number, uint16 member, uint96 amount);
    event Compensated(uint32 number, uint16 member, uint96 amount);
    event Claimed(uint32 number, uint16 member, uint96 amount);
    event Declared(uint32 number, uint16 member, bytes8 declaration);
    event KeyPublished(uint32 number, uint16 member, bytes32 key);
    event SeedCommitted(uint32 number, uint16 member, bytes32 commitment);
    event SeedRevealed(uint32 number, uint16 member, bytes32 salt);
    event Drawn(uint32 number, uint24 round, uint32 attempt, uint16[] committee, bool isFinal);
    event PhaseOpened(uint32 number, Phase phase, uint40 deadline, uint256[4] due);
    event Submitted(uint32 number, uint16 member, bytes32 manifest, bytes8 declaration);
    event Committed(uint32 number, uint16 member, bytes32 commitment);
    event Revealed(uint32 number, uint16 member, bytes scores, bytes32 salt);
    event Exposed(uint32 number, uint16 member);
    event Attested(uint32 number, uint16 member, bytes32 model, bytes32 digest, bytes32 outcome);
    event Agreed(uint32 number, bytes sheets);
    event Appealed(uint32 number, uint16 member);
    /// @param payouts One word for each author, packed from the right: its reward in 96 bits, then
    /// its evidence, contribution, reputation and number in 16 bits each.
    event Settled(uint32 number, Outcome outcome, uint256[] payouts, uint96[] fees, address sender);
    /// @param cause Why the secure sum failed, as docs/formats.md numbers the causes.
    event Blamed(uint32 number, uint16 member, bytes32 cause);
    event Voided(uint32 number);
    event RevertVoted(uint32 number, uint16 member, bytes32 model, bytes32 digest);
    event Reverted(uint32 number, bytes32 model, bytes32 digest);
    event Ended(uint32 number, Ending reason);
    event Resumed(uint32 number);
    event Succeeded(uint32 number, Predecessor predecessor);
    event Proposed(
        uint32 number,
        uint32 proposal,
        address proposer,
        Amendment amendment,
        uint40 expires,
        bytes data
    );
    event Voted(uint32 number, uint16 member, uint32 proposal, bool inFavour);
    event Passed(uint32 number, uint32 proposal);
    /// @param applied False if it no longer could be.
    event Enacted(uint32 number, uint32 proposal, bool applied);
    event Refunded(uint32 number, uint96 amount);
    event Bought(
        uint32 number, uint32 sale, address buyer, bytes32 model, bytes32 key, uint40 expires
    );
    /// @param shares Of the price, for each member. Empty for a later delivery.
    event Delivered(
        uint32 number, uint16 member, uint32 sale, bytes32[2] sealedKey, uint96[] shares
    );
    event Cancelled(uint32 number, uint32 sale);

    error OutOfRange(string name, uint256 value, uint256 least, uint256 most);
    error NotOwner(address caller);
    error NotAdmitted(address account);
    error AlreadyAdmitted(address account);
    error WrongStatus(Status status);
    error WrongPhase(Phase phase, uint32 attempt);
    error NotFunded(uint96 budget, uint96 needed);
    error Understaked(uint96 stake, uint96 needed);
    error Suspended(uint32 untilAttempt);
    error TokenTakesFees(uint256 sent, uint256 received);
    error NotDue(uint16 member);
    error RevealDue(uint16 member);
    error WrongSignature(uint16 member);
    error CommitmentMismatch(uint16 member);
    error NoContradiction(uint16 member);
    error NoAppeal(uint8 validators);
    error AlreadyTheModel(bytes32 model);
    error NeedsVote();
    error NoVote();
    error NotTheOwners(uint32 proposal);
    error NotOpen(uint32 proposal);
    error DoesNotApply(Change change);
    error NotForSale(bytes32 model);
    error TooEarly(uint40 deadline);
}
