// SPDX-License-Identifier: Apache-2.0
pragma solidity ^0.8.28;

import {Base} from "./Base.sol";

/// @dev Seven members who do what is due, appeal, leave, return, claim and stall, in any order,
/// and an owner who tries every call there is.
contract Players is Base {
    uint256 private constant COUNT = 7;

    uint256 private funded;
    uint256 private known;
    /// @dev A flag, since the fuzzer passes over calls that revert.
    bool private ownerMovedSomething;

    constructor() {
        rules.rounds = 20;
        funded = 20 * REWARD;
        rules.minMembers = 5;
        deploy();
        for (uint256 i = 0; i < COUNT; ++i) {
            admit(i);
        }
        for (uint256 i = 0; i < 5; ++i) {
            as_(i).join("");
        }
        makeSeed(5);
    }

    function work(uint256 seed) external {
        for (uint256 i = 0; i < COUNT; ++i) {
            if ((seed >> (4 * i)) & 15 != 0) try this.duty(i) {} catch {}
        }
    }

    function agree(uint256) external {
        for (uint256 count = 1; count <= COUNT; ++count) {
            try this.settleAs(count) {} catch {}
        }
    }

    function move(uint256 i, uint256 choice) external {
        uint32 now_ = attempt();
        i %= COUNT;
        if (choice % 8 == 0) as_(i).leaveFederation();
        else if (choice % 8 < 4) as_(i).join("");
        else if (choice % 8 == 4) as_(i).reportBack("");
        else if (choice % 8 == 5) as_(i).appeal(now_);
        else if (choice % 8 == 6) as_(i).claim();
        else as_(i).voteRevert(FIRST, 0);
    }

    /// @dev Its admissions are of new accounts, so they succeed; its signatures are its own.
    function meddle(uint256 choice, bytes32 word) external {
        (uint32 now_, Outcome memory outcome) = (attempt(), outcomeFor(1 + uint256(word) % COUNT));
        Signed[] memory forged = new Signed[](1);
        forged[0] = signed(99, word, abi.encode(word));
        forged[0].member = uint16(uint256(word) % COUNT);
        bytes32[2][] memory signatures = new bytes32[2][](federation.committee().length);
        bytes memory sheets = new bytes(signatures.length * outcome.medians.length / 6 * 4);
        bytes[12] memory calls = [
            abi.encodeCall(federation.fund, (1)),
            abi.encodeCall(governance().admit, (address(bytes20(word)), 1e6, "")),
            abi.encodeCall(federation.join, ("")),
            abi.encodeCall(federation.claim, ()),
            abi.encodeCall(federation.voteRevert, (word, word)),
            abi.encodeCall(federation.commitSeed, (word)),
            abi.encodeCall(federation.register, (now_, forged)),
            abi.encodeCall(federation.commit, (now_, forged)),
            abi.encodeCall(federation.settle, (now_, outcome, sheets, signatures)),
            abi.encodeCall(federation.attest, (now_, outcome)),
            abi.encodeCall(federation.appeal, (now_)),
            abi.encodeCall(federation.refund, ())
        ];
        choice %= calls.length;
        if (choice == 1 && bytes20(word) == bytes20(address(this))) return; // It would be a member.
        bytes32 before = standings();
        (bool done,) = address(federation).call(calls[choice]);
        if (done && choice == 0) ++funded;
        if (standings() != before) ownerMovedSomething = true;
    }

    function stall() external {
        timeOut();
    }

    function duty(uint256 i) external {
        Phase phase = federation.clock().phase;
        if (phase == Phase.Seed) return as_(i).commitSeed(keccak256(abi.encode(who(i), salt(i))));
        if (phase == Phase.SeedReveal) return as_(i).revealSeed(salt(i));
        if (phase == Phase.Submit) return federation.register(attempt(), updates(i, i + 1));
        uint256 count = updateCount();
        if (phase == Phase.Score) return commit(i, count);
        if (phase == Phase.Reveal) return reveal(i, count);
        (uint32 now_, Outcome memory outcome) = (attempt(), outcomeFor(count));
        as_(i).attest(now_, outcome);
    }

    function settleAs(uint256 count) external {
        settle(outcomeFor(count));
    }

    /// @dev From the refusal of a wrong length, which carries the right one.
    function updateCount() private returns (uint256) {
        Phase phase = federation.clock().phase;
        if (phase != Phase.Score) return known;
        bytes32[2][] memory none = new bytes32[2][](federation.committee().length);
        try federation.settle(attempt(), outcomeFor(0), "", none) {}
        catch (bytes memory refusal) {
            uint256 length;
            assembly ("memory-safe") {
                length := mload(add(refusal, 100))
            }
            known = length / 4 / none.length;
        }
        return known;
    }

    function outcomeFor(uint256 count) private view returns (Outcome memory outcome) {
        outcome = outcomeOf("");
        for (uint256 i = 0; i < count; ++i) {
            bytes6 row = bytes6(keccak256(abi.encode(outcome.model, i)));
            outcome.medians =
                abi.encodePacked(outcome.medians, row[5] < 0x20 ? bytes6(hex"80") : row);
        }
    }

    function standings() private view returns (bytes32 all) {
        Clock memory clock = federation.clock();
        all = keccak256(abi.encode(federation.model(), federation.committee(), clock.phase));
        for (uint256 i = 0; i < COUNT; ++i) {
            all = keccak256(abi.encode(all, standing(i), wallet(i), member(i)));
        }
    }

    function checkTheOwnerTouchedNothing() external view {
        VM.assertTrue(!ownerMovedSomething);
    }

    /// @dev Members gain only the rounds' rewards and each other's penalties, and the owner neither.
    function checkNobodyIsPaidTwice() external view {
        uint256 held = 0;
        for (uint256 i = 0; i < COUNT; ++i) {
            Wallet memory own = wallet(i);
            VM.assertLe(token.balanceOf(who(i)) + own.stake, STAKE + own.claimed);
            held += token.balanceOf(who(i)) + own.stake + standing(i).rewards - own.claimed;
        }
        VM.assertLe(COUNT * STAKE, held);
        VM.assertLe(held - COUNT * STAKE, federation.clock().round * uint256(REWARD));
        VM.assertLe(federation.budget(), funded);
    }

    function checkTokensAreAccountedFor() external view {
        uint256 owed = federation.budget();
        for (uint256 i = 0; i < COUNT; ++i) {
            owed += wallet(i).stake + standing(i).rewards - wallet(i).claimed;
            VM.assertLe(standing(i).reputation, 6000);
        }
        VM.assertEq(token.balanceOf(address(federation)), owed);
    }

    function checkNothingIsStranded() external {
        VM.warp(uint256(federation.clock().lastProgress) + 1e6);
        if (federation.clock().phase != Phase.Ended) federation.advance();
        for (uint256 i = 0; i < COUNT; ++i) {
            Status status = member(i).status;
            if (status == Status.Active || status == Status.Dormant) as_(i).leaveFederation();
            as_(i).claim();
        }
        federation.refund();
        VM.assertEq(token.balanceOf(address(federation)), 0);
    }
}

contract InvariantsTest {
    struct Target {
        address addr;
        bytes4[] selectors;
    }

    Players private players;

    function setUp() external {
        players = new Players();
    }

    function targetContracts() external view returns (address[] memory targets) {
        targets = new address[](1);
        targets[0] = address(players);
    }

    function targetSelectors() external view returns (Target[] memory targets) {
        bytes4[] memory selectors = new bytes4[](5);
        selectors[0] = Players.work.selector;
        selectors[1] = Players.agree.selector;
        selectors[2] = Players.move.selector;
        selectors[3] = Players.stall.selector;
        selectors[4] = Players.meddle.selector;
        targets = new Target[](1);
        targets[0] = Target(address(players), selectors);
    }

    function invariant_tokensAreAccountedFor() external view {
        players.checkTokensAreAccountedFor();
    }

    function invariant_nobodyIsPaidTwice() external view {
        players.checkNobodyIsPaidTwice();
    }

    function invariant_theOwnerCannotTouchScoresOrPay() external view {
        players.checkTheOwnerTouchedNothing();
    }

    function afterInvariant() external {
        players.checkNothingIsStranded();
    }
}
