// SPDX-License-Identifier: Apache-2.0
pragma solidity ^0.8.28;

import {Federation} from "../src/Federation.sol";
import {FedToken} from "../src/FedToken.sol";
import {IFederation} from "../src/IFederation.sol";

/// @dev The few of Foundry's cheatcodes that these tests use.
interface Vm {
    function prank(address sender) external;
    function warp(uint256 timestamp) external;
    function expectPartialRevert(bytes4 selector) external;
    function assertEq(uint256 left, uint256 right) external pure;
    function assertEq(bytes32 left, bytes32 right) external pure;
    function assertLe(uint256 left, uint256 right) external pure;
    function assertTrue(bool condition) external pure;
    function cool(address target) external;
}

/// @dev Plays a federation's members. Member `i` is the account `who(i)`, with weight 100.
abstract contract Base is IFederation {
    Vm internal constant VM = Vm(0x7109709ECfa91a80626fF3989D68f67F5b1DD12D);
    uint96 internal constant REWARD = 1e9;
    uint96 internal constant PENALTY = 1.5e9;
    uint96 internal constant STAKE = 3e9;
    uint96 internal constant BUDGET = 5 * REWARD;
    uint256 internal constant SUPPLY = 1e15;
    bytes32 internal constant FIRST = "first model";
    int16 internal constant MISSING = type(int16).min;

    bool internal byWeight;
    uint16 internal trainers;
    bool internal steered;
    FedToken internal token;
    Federation internal federation;

    function defaults(uint16 founders) internal pure returns (Rules memory) {
        return Rules(5, founders, 5, REWARD, STAKE, PENALTY, 100, 100, 100, 100, 10_000);
    }

    function deploy(Rules memory rules) internal {
        token = new FedToken(SUPPLY);
        federation = new Federation(
            token, "charter", FIRST, "first digest", rules, byWeight, trainers, steered
        );
        token.approve(address(federation), BUDGET);
        federation.fund(BUDGET);
    }

    function start(uint16 members) internal {
        deploy(defaults(members));
        found(members);
    }

    function found(uint16 members) internal {
        for (uint256 i = 0; i < members; ++i) {
            admit(i);
            join(i);
        }
        for (uint256 i = 0; i < members && i < 32; ++i) {
            as_(i).reveal(0, "", salt(i, 0));
        }
    }

    function admit(uint256 i) internal {
        federation.admit(who(i), 100, "a member");
        VM.assertTrue(token.transfer(who(i), STAKE));
        VM.prank(who(i));
        token.approve(address(federation), type(uint256).max);
    }

    function join(uint256 i) internal {
        as_(i).join("", keccak256(abi.encode(uint32(0), who(i), "", salt(i, 0))));
    }

    function submitAll(uint256 members) internal {
        uint32 now_ = attempt();
        for (uint256 i = 0; i < members; ++i) {
            as_(i).submit(now_, bytes32(i + 1));
        }
    }

    function commit(uint256 i, bytes memory scores) internal {
        Clock memory clock = federation.clock();
        bytes32 pledge =
            keccak256(abi.encode(clock.attempt, who(i), scores, salt(i, clock.attempt)));
        as_(i).commit(clock.attempt, clock.updates, pledge);
    }

    function reveal(uint256 i, bytes memory scores) internal {
        uint32 now_ = attempt();
        as_(i).reveal(now_, scores, salt(i, now_));
    }

    function attest(uint256 i, bytes32 model) internal {
        uint32 now_ = attempt();
        if (!steered) return as_(i).attest(now_, model, ~model);
        uint256 word = 2 ** (trainers / 4) - 1;
        as_(i).attestAndName(now_, model, ~model, Slate([word, word, word, word], true));
    }

    function commitAll(bytes memory scores) internal {
        uint16[] memory seats = federation.committee();
        for (uint256 seat = 0; seat < seats.length; ++seat) {
            commit(seats[seat], scores);
        }
    }

    function revealAll(bytes memory scores) internal {
        uint16[] memory seats = federation.committee();
        for (uint256 seat = 0; seat < seats.length; ++seat) {
            reveal(seats[seat], scores);
        }
    }

    function attestUntilSettled(bytes32 model) internal {
        uint16[] memory seats = federation.committee();
        for (uint256 seat = 0; federation.clock().phase == Phase.Attest; ++seat) {
            attest(seats[seat], model);
        }
    }

    function playRound(bytes memory scores, bytes32 model) internal {
        submitAll(scores.length / 4);
        commitAll(scores);
        revealAll(scores);
        attestUntilSettled(model);
    }

    function timeOut() internal {
        VM.warp(federation.clock().deadline + 1);
        federation.advance();
    }

    function sheet(int16[5] memory values) internal pure returns (bytes memory scores) {
        for (uint256 i = 0; i < 5; ++i) {
            scores = abi.encodePacked(scores, values[i], values[i]);
        }
    }

    function even(uint256 updates, int16 value) internal pure returns (bytes memory scores) {
        scores = new bytes(4 * updates);
        bytes memory pair = abi.encodePacked(value);
        for (uint256 i = 0; i < scores.length; ++i) {
            scores[i] = pair[i % 2];
        }
    }

    function as_(uint256 i) internal returns (Federation) {
        VM.prank(who(i));
        return federation;
    }

    function who(uint256 i) internal pure returns (address) {
        return address(uint160(0x10000 + i));
    }

    function salt(uint256 i, uint32 attempt_) internal pure returns (bytes32) {
        return keccak256(abi.encode(i, attempt_));
    }

    function attempt() internal view returns (uint32) {
        return federation.clock().attempt;
    }

    function member(uint256 i) internal view returns (Member memory word) {
        (word,) = federation.memberOf(who(i));
    }

    function profile(uint256 i) internal view returns (Profile memory rest) {
        (, rest) = federation.memberOf(who(i));
    }

    function expectStage(Phase phase, uint256 round, uint256 attempt_) internal view {
        Clock memory clock = federation.clock();
        VM.assertEq(uint256(clock.phase), uint256(phase));
        VM.assertEq(clock.round, round);
        VM.assertEq(clock.attempt, attempt_);
    }
}
