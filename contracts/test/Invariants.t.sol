// SPDX-License-Identifier: Apache-2.0
pragma solidity ^0.8.28;

import {Base} from "./Base.sol";

/// @dev Seven members who do what is due, appeal, leave, return, claim and stall, in any order,
/// and an owner who tries every call there is.
contract Players is Base {
    uint256 private constant COUNT = 7;

    uint256 private funded = BUDGET;
    /// @dev A flag, since the fuzzer passes over calls that revert.
    bool private ownerMovedSomething;

    constructor() {
        start(5);
        admit(5);
        admit(6);
    }

    function work(uint256 seed) external {
        for (uint256 i = 0; i < COUNT; ++i) {
            if ((seed >> (3 * i)) & 7 != 0) try this.duty(i) {} catch {}
        }
    }

    function workAgain(uint256 seed) external {
        this.work(~seed);
    }

    function move(uint256 i, uint256 choice) external {
        i %= COUNT;
        if (choice % 8 == 0) as_(i).leaveFederation();
        else if (choice % 8 < 4) join(i);
        else if (choice % 8 == 4) as_(i).reportBack("");
        else if (choice % 8 == 5) appeal(i);
        else if (choice % 8 == 6) as_(i).claim();
        else as_(i).voteRevert(FIRST, 0);
    }

    function meddle(uint256 choice, bytes32 word) external {
        uint32 now_ = attempt();
        bytes[12] memory calls = [
            abi.encodeCall(federation.fund, (1)),
            abi.encodeCall(federation.admit, (who(uint256(word) % COUNT), 1e6, "")),
            abi.encodeCall(federation.join, ("", word)),
            abi.encodeCall(federation.reportBack, ("")),
            abi.encodeCall(federation.claim, ()),
            abi.encodeCall(federation.voteRevert, (word, word)),
            abi.encodeCall(federation.submit, (now_, word)),
            abi.encodeCall(federation.commit, (now_, federation.clock().updates, word)),
            abi.encodeCall(federation.reveal, (now_, even(federation.clock().updates, 1), word)),
            abi.encodeCall(federation.attest, (now_, word, word)),
            abi.encodeCall(federation.appeal, (now_)),
            abi.encodeCall(federation.refund, ())
        ];
        bytes32 before = standings();
        token.approve(address(federation), 1);
        (bool done,) = address(federation).call(calls[choice % calls.length]);
        if (done && choice % calls.length == 0) ++funded;
        if (standings() != before) ownerMovedSomething = true;
    }

    function stall() external {
        timeOut();
    }

    function duty(uint256 i) external {
        Clock memory clock = federation.clock();
        bytes memory scores;
        for (uint256 update = 0; update < clock.updates; ++update) {
            scores = abi.encodePacked(scores, bytes4(keccak256(abi.encode(clock.attempt, update))));
        }
        if (clock.phase == Phase.Submit) as_(i).submit(clock.attempt, "update");
        else if (clock.phase == Phase.Score) commit(i, scores);
        else if (clock.phase == Phase.Reveal) reveal(i, scores);
        else attest(i, bytes32(uint256(clock.attempt)));
    }

    function appeal(uint256 i) private {
        uint32 now_ = attempt();
        as_(i).appeal(now_);
    }

    function standings() private view returns (bytes32 all) {
        all = keccak256(abi.encode(federation.model(), federation.committee()));
        for (uint256 i = 0; i < COUNT; ++i) {
            all = keccak256(abi.encode(all, member(i), profile(i)));
        }
    }

    function checkTheOwnerTouchedNothing() external view {
        VM.assertTrue(!ownerMovedSomething);
    }

    /// @dev A member's wallet holds its stake, less what was slashed, and each reward once.
    function checkNobodyIsPaidTwice() external view {
        uint256 earned = 0;
        for (uint256 i = 0; i < COUNT; ++i) {
            VM.assertLe(profile(i).claimed, member(i).rewards);
            VM.assertLe(token.balanceOf(who(i)) + profile(i).stake, STAKE + profile(i).claimed);
            earned += member(i).rewards;
        }
        VM.assertLe(earned, funded);
    }

    function checkTokensAreAccountedFor() external view {
        uint256 owed = federation.budget();
        uint256 earned = 0;
        for (uint256 i = 0; i < COUNT; ++i) {
            owed += profile(i).stake + member(i).rewards - profile(i).claimed;
            earned += member(i).rewards;
            VM.assertLe(member(i).reputation, 10_000);
        }
        VM.assertEq(token.balanceOf(address(federation)), owed);
        VM.assertLe(earned, federation.clock().round * uint256(REWARD));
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
        selectors[1] = Players.workAgain.selector;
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
