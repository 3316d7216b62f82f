// SPDX-License-Identifier: Apache-2.0
pragma solidity ^0.8.28;

import {Federation} from "../src/Federation.sol";
import {FedToken} from "../src/FedToken.sol";
import {Governance} from "../src/Governance.sol";
import {IFederation} from "../src/IFederation.sol";

/// @dev The few of Foundry's cheatcodes that these tests use.
interface Vm {
    function prank(address sender) external;
    function warp(uint256 timestamp) external;
    function chainId(uint256 id) external;
    function addr(uint256 key) external pure returns (address);
    function signCompact(uint256 key, bytes32 digest) external pure returns (bytes32, bytes32);
    function expectPartialRevert(bytes4 selector) external;
    function expectRevert(bytes calldata data) external;
    function assertEq(uint256 left, uint256 right) external pure;
    function assertEq(bytes32 left, bytes32 right) external pure;
    function assertLe(uint256 left, uint256 right) external pure;
    function assertTrue(bool condition) external pure;
    function deployCode(string calldata name, bytes calldata arguments) external returns (address);
    function cool(address target) external;
}

/// @dev Plays a federation's members. Member `i` has the key `i + 1` and the weight 100.
abstract contract Base is IFederation {
    event log_named_uint(string key, uint256 value);

    Vm internal constant VM = Vm(0x7109709ECfa91a80626fF3989D68f67F5b1DD12D);
    uint96 internal constant TRAINING = 1e9;
    uint96 internal constant FEES = 6e7;
    uint96 internal constant REWARD = TRAINING + FEES;
    uint96 internal constant PENALTY = 1.5e9;
    uint96 internal constant STAKE = 3e9;
    uint256 internal constant SUPPLY = 1e15;
    bytes32 internal constant FIRST = "first model";
    int16 internal constant MISSING = type(int16).min;

    Rules internal rules = Rules(
        5,
        2,
        5,
        0,
        false,
        false,
        false,
        REWARD,
        FEES,
        STAKE,
        PENALTY,
        100,
        100,
        100,
        100,
        10_000,
        10_000,
        false,
        0
    );
    FedToken internal token;
    Federation internal federation;
    address[] private accounts;
    uint32 internal proposals;
    uint256 internal votes;

    /// @dev From the artifact: with `new`, each test contract would compile the federation again.
    function create(address token_) internal returns (Federation) {
        bytes memory arguments = abi.encode(token_, bytes32("charter"), FIRST, FIRST, rules);
        return Federation(VM.deployCode("Federation.sol:Federation", arguments));
    }

    function deploy() internal {
        token = new FedToken(SUPPLY);
        federation = create(address(token));
        token.approve(address(federation), type(uint256).max);
        federation.fund(rules.rounds * REWARD);
    }

    /// @dev Up to the seed's commitments.
    function found(uint16 members) internal {
        rules.minMembers = members;
        deploy();
        for (uint256 i = 0; i < members; ++i) {
            admit(i);
            as_(i).join("");
        }
    }

    /// @dev Up to round 1's submissions.
    function start(uint16 members) internal {
        found(members);
        makeSeed(members < 32 ? members : 32);
    }

    function makeSeed(uint256 seeders) internal {
        commitSeeds(seeders);
        for (uint256 i = 0; i < seeders; ++i) {
            as_(i).revealSeed(salt(i));
        }
    }

    function commitSeeds(uint256 seeders) internal {
        for (uint256 i = 0; i < seeders; ++i) {
            as_(i).commitSeed(keccak256(abi.encode(who(i), salt(i))));
        }
    }

    function admit(uint256 i) internal {
        while (accounts.length <= i) accounts.push(VM.addr(accounts.length + 1));
        if (federation.clock().phase == Phase.Setup) {
            governance().admit(who(i), weightOf(i), "a member");
        } else {
            pass(Amendment(Change.Admit, who(i), address(0), weightOf(i), "a member"));
        }
        VM.assertTrue(token.transfer(who(i), STAKE));
        VM.prank(who(i));
        token.approve(address(federation), type(uint256).max);
    }

    function governance() internal view returns (Governance) {
        return Governance(address(federation));
    }

    /// @dev The owner proposes it, and the members vote in their order until it has passed.
    function pass(Amendment memory amendment) internal {
        governance().propose(amendment, "");
        bytes memory call = abi.encodeCall(Governance.vote, (proposals++, true));
        for (uint256 i = 0; i < accounts.length; ++i) {
            VM.prank(who(i));
            (bool voted,) = address(federation).call(call);
            votes += voted ? 1 : 0;
        }
    }

    function weightOf(uint256) internal view virtual returns (uint32) {
        return 100;
    }

    function signed(uint256 i, bytes32 hash, bytes memory fields)
        internal
        view
        returns (Signed memory)
    {
        bytes32 kind = keccak256(
            "EIP712Domain(string name,string version,uint256 chainId,address verifyingContract)"
        );
        bytes32 domain = keccak256(
            abi.encode(kind, keccak256("fedledger"), keccak256("4"), block.chainid, federation)
        );
        (bytes32 r, bytes32 vs) = VM.signCompact(
            i + 1, keccak256(abi.encodePacked("\x19\x01", domain, keccak256(fields)))
        );
        return Signed(uint16(i), hash, 0, r, vs);
    }

    /// @dev Of the members from `first` up to, but without, `end`.
    function updates(uint256 first, uint256 end) internal view returns (Signed[] memory all) {
        bytes32 kind =
            keccak256("Update(uint32 attempt,bytes32 base,bytes32 manifest,bytes8 declaration)");
        (uint32 now_, bytes32 base) = (attempt(), federation.model());
        all = new Signed[](end - first);
        for (uint256 i = first; i < end; ++i) {
            all[i - first] = signed(i, salt(i), abi.encode(kind, now_, base, salt(i), 0));
        }
    }

    function register(uint256 members) internal {
        federation.register(attempt(), updates(0, members));
    }

    function commitment(uint256 i, bytes memory scores)
        internal
        view
        returns (Signed[] memory one)
    {
        bytes32 kind = keccak256("Commitment(uint32 attempt,bytes32 updates,bytes32 commitment)");
        bytes32 hash = keccak256(abi.encode(attempt(), who(i), scores, salt(i)));
        one = new Signed[](1);
        one[0] = signed(i, hash, abi.encode(kind, attempt(), federation.updatesHash(), hash));
    }

    function commit(uint256 i, uint256 count) internal {
        federation.commit(attempt(), commitment(i, new bytes(4 * count)));
    }

    function reveal(uint256 i, uint256 count) internal {
        Sheet[] memory one = new Sheet[](1);
        one[0] = Sheet(uint16(i), new bytes(4 * count), salt(i));
        federation.reveal(attempt(), one);
    }

    /// @dev By the committee's first `validators`.
    function commitAndReveal(uint256 validators, uint256 count) internal {
        uint16[] memory ids = federation.committee();
        for (uint256 step = 0; step < 2 * validators; ++step) {
            if (step == validators && validators < ids.length) timeOut();
            if (step < validators) commit(ids[step], count);
            else reveal(ids[step - validators], count);
        }
    }

    function attest(uint256 place, Outcome memory outcome) internal {
        (uint32 now_, uint256 i) = (attempt(), validator(place));
        as_(i).attest(now_, outcome);
    }

    function agreement(Outcome memory outcome)
        internal
        view
        returns (bytes memory sheets, bytes32[2][] memory signatures)
    {
        uint16[] memory ids = federation.committee();
        sheets = new bytes(ids.length * outcome.medians.length / 6 * 4);
        bytes memory fields = abi.encode(
            keccak256("Agreement(uint32 attempt,bytes32 updates,bytes32 outcome,bytes sheets)"),
            attempt(),
            federation.updatesHash(),
            keccak256(abi.encode(outcome)),
            keccak256(sheets)
        );
        signatures = new bytes32[2][](ids.length);
        for (uint256 place = 0; place < ids.length; ++place) {
            Signed memory one = signed(ids[place], 0, fields);
            signatures[place] = [one.r, one.vs];
        }
    }

    function settle(Outcome memory outcome) internal {
        (bytes memory sheets, bytes32[2][] memory signatures) = agreement(outcome);
        federation.settle(attempt(), outcome, sheets, signatures);
    }

    function playRound(bytes memory medians) internal {
        register(medians.length / 6);
        settle(outcomeOf(medians));
    }

    function timeOut() internal {
        VM.warp(federation.clock().deadline + 1);
        federation.advance();
    }

    function outcomeOf(bytes memory medians) internal view returns (Outcome memory outcome) {
        (outcome.model, outcome.medians) = (bytes32(uint256(attempt())), medians);
    }

    /// @dev On which all validators agree.
    function scored(int16[5] memory scores) internal pure returns (bytes memory medians) {
        for (uint256 i = 0; i < 5; ++i) {
            int16 holdout = scores[i] == MISSING ? int16(0) : scores[i];
            medians = abi.encodePacked(medians, scores[i], holdout, uint16(0));
        }
    }

    function even(uint256 count) internal pure returns (bytes memory medians) {
        medians = new bytes(6 * count);
        for (uint256 i = 0; i < medians.length; ++i) {
            medians[i] = 0x11;
        }
    }

    function as_(uint256 i) internal returns (Federation) {
        VM.prank(who(i));
        return federation;
    }

    function who(uint256 i) internal view returns (address) {
        return accounts[i];
    }

    function salt(uint256 i) internal pure returns (bytes32) {
        return keccak256(abi.encode(i));
    }

    function attempt() internal view returns (uint32) {
        return federation.clock().attempt;
    }

    function validator(uint256 place) internal view returns (uint256) {
        return federation.committee()[place];
    }

    function sitting() internal view returns (uint256 set) {
        uint16[] memory ids = federation.committee();
        for (uint256 place = 0; place < ids.length; ++place) {
            set |= 1 << ids[place];
        }
    }

    function standing(uint256 i) internal view returns (Standing memory found_) {
        (found_,,) = federation.memberOf(who(i));
    }

    function wallet(uint256 i) internal view returns (Wallet memory found_) {
        (, found_,) = federation.memberOf(who(i));
    }

    function member(uint256 i) internal view returns (Member memory found_) {
        (,, found_) = federation.memberOf(who(i));
    }

    function expectStage(Phase phase, uint256 round, uint256 attempt_) internal view {
        Clock memory clock = federation.clock();
        VM.assertEq(uint256(clock.phase), uint256(phase));
        VM.assertEq(clock.round, round);
        VM.assertEq(clock.attempt, attempt_);
    }
}
