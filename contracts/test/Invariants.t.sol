// SPDX-License-Identifier: Apache-2.0
pragma solidity ^0.8.28;

import {Base} from "./Base.sol";

/// @dev Seven members who do what is due, leave, return, claim and stall, in any order.
contract Players is Base {
    uint256 private constant COUNT = 7;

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
        else if (choice % 8 < 6) as_(i).reportBack("");
        else if (choice % 8 == 6) as_(i).claim();
        else as_(i).voteRevert(FIRST, 0);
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
        bytes4[] memory selectors = new bytes4[](4);
        selectors[0] = Players.work.selector;
        selectors[1] = Players.workAgain.selector;
        selectors[2] = Players.move.selector;
        selectors[3] = Players.stall.selector;
        targets = new Target[](1);
        targets[0] = Target(address(players), selectors);
    }

    function invariant_tokensAreAccountedFor() external view {
        players.checkTokensAreAccountedFor();
    }

    function afterInvariant() external {
        players.checkNothingIsStranded();
    }
}
