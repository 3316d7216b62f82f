// SPDX-License-Identifier: Apache-2.0
pragma solidity ^0.8.28;

/// @notice The types, events and errors of a federation.
/// @dev Safety assumes that one seat of each committee is honest, as is a majority of the larger
/// committee to which it can appeal, and that the token neither rebases nor charges fees. A
/// captured round decides one model, at most one round's reward, a quarter of the range of
/// reputation and, under a selector, who trains next.
/// Liveness assumes that a majority of seats acts before each deadline, and that someone calls
/// `advance` when a deadline has passed. Getting tokens out assumes only the latter.
interface IFederation {
    enum Phase {
        Setup,
        Seed,
        Submit,
        Score,
        Reveal,
        Attest,
        Ended
    }

    enum Status {
        Admitted,
        Active,
        Dormant,
        Left
    }

    enum Ending {
        RoundsDone,
        BudgetSpent,
        Idle
    }

    struct Rules {
        uint24 rounds;
        uint16 minMembers;
        uint8 committee;
        uint96 roundReward;
        uint96 stake;
        uint96 penalty;
        uint32 submitSeconds;
        uint32 scoreSeconds;
        uint32 revealSeconds;
        uint32 attestSeconds;
        uint32 idleSeconds;
    }

    /// @dev One word, which every call reads.
    struct Clock {
        Phase phase;
        uint24 round;
        uint32 attempt; // Counts draws: a void or appealed round goes on under the next number.
        uint40 deadline;
        uint40 lastProgress;
        uint32 events; // Lets a reader of the logs see that it has them all.
        uint16 waiting;
        uint16 updates;
        uint32 acted; // A bit for each seat that has acted in this phase.
        uint8 seats;
        bool byWeight; // By choice, or with too few members to outvote one: pay follows weight.
    }

    /// @dev One word: all that a round reads or writes of a member.
    struct Member {
        uint32 weight;
        uint16 reputation;
        Status status;
        uint8 misses;
        uint96 rewards;
        uint96 debt;
    }

    struct Profile {
        address account;
        uint96 stake;
        uint96 claimed;
        string name;
        string url;
    }

    struct Verdict {
        uint16 member;
        bool valid; // A majority of seats got the update and did not refuse it.
        bool accepted;
        int16 shared;
        int16 holdout;
    }

    struct Payout {
        uint16 member;
        uint16 reputation;
        uint96 reward;
        uint96 debt;
    }

    /// @dev The seats' choice for the next round, where a selector steers it.
    struct Slate {
        uint256[4] trainers;
        bool unpaid; // The choice rests on members' own word, so no tokens may follow from it.
    }

    event Created(
        uint16 version,
        address owner,
        address token,
        bytes32 charter,
        bytes32 model,
        bytes32 digest,
        Rules rules
    );
    event Configured(bool byWeight, uint16 trainers);
    event Steered();
    event Funded(uint96 amount);
    event Admitted(uint16 member, address account, uint32 weight, string name);
    event Joined(uint16 member, string url);
    event ReportedBack(uint16 member, string url);
    event WentDormant(uint16 member);
    event Left(uint16 member, uint96 stake);
    event Slashed(uint16 member, uint96 amount);
    event Claimed(uint16 member, uint96 amount);
    event Drawn(uint24 round, uint32 attempt, uint16[] committee, bool byWeight);
    event PhaseOpened(Phase phase, uint40 deadline, uint256[4] due);
    event Declared(uint16 member, bytes4 loss, bytes4 duration);
    event Submitted(uint16 member, bytes32 manifest);
    event Committed(uint16 member, bytes32 commitment);
    event Revealed(uint16 member, bytes scores, bytes32 salt);
    event Judged(Verdict[] verdicts);
    event Attested(uint16 member, bytes32 model, bytes32 digest);
    event Appealed(uint16 member);
    event Named(uint256[4] trainers, bool unpaid);
    event Settled(bytes32 model, bytes32 digest, Payout[] payouts);
    event Voided();
    event RevertVoted(uint16 member, bytes32 model, bytes32 digest);
    event Reverted(bytes32 model, bytes32 digest);
    event Ended(Ending reason);
    event Refunded(uint96 amount);

    error BadRules();
    error NotOwner(address caller);
    error NotAdmitted(address account);
    error AlreadyAdmitted(address account);
    error TooManyMembers(uint256 limit);
    error BadWeight(uint32 weight, uint256 limit);
    error TextTooLong(uint256 length, uint256 limit);
    error WrongStatus(Status status);
    error WrongPhase(Phase phase, uint32 attempt);
    error NotFunded(uint96 budget, uint96 needed);
    error Understaked(uint96 stake, uint96 needed);
    error TokenTakesFees(uint256 sent, uint256 received);
    error NotDue(uint16 member);
    error RevealDue(uint16 member);
    error WrongScoreCount(uint256 given, uint256 updates);
    error CommitmentMismatch(uint16 member);
    error NoAppeal();
    error WrongSlate();
    error TooEarly(uint40 deadline);
}
