// SPDX-License-Identifier: Apache-2.0
pragma solidity ^0.8.28;

import {Base} from "./Base.sol";

contract AppealTest is Base {
    uint16[] private seats;

    function setUp() external {
        start(9);
        seats = federation.committee();
        submitAll(9);
        commitAll(even(9, 3000));
        revealAll(even(9, 3000));
    }

    function test_aMajorityCannotSettleBeforeEverySeatIsHeard() external {
        attestBy(4, "model");
        expectStage(Phase.Attest, 1, 1);
        attest(seats[4], "model");
        expectStage(Phase.Submit, 2, 2);
    }

    function test_oneSeatHasEveryoneScoreTheSameUpdatesAgain() external {
        attestBy(4, "bad");
        as_(seats[4]).appeal(1);
        expectStage(Phase.Score, 1, 2);
        VM.assertEq(federation.committee().length, 9);
        VM.assertEq(federation.clock().updates, 9);
        commitAll(even(9, -1000));
        revealAll(even(9, -1000));
        attestUntilSettled("good");
        VM.assertEq(federation.model(), "good");
        VM.assertEq(federation.budget(), BUDGET);
        VM.assertEq(federation.committee().length, 5);
    }

    function test_anotherAttestationIsAnAppeal() external {
        attestBy(4, "bad");
        attest(seats[4], "good");
        expectStage(Phase.Score, 1, 2);
        VM.assertEq(federation.model(), FIRST);
    }

    function test_aRoundIsAppealedOnceAndOnlyFromASeat() external {
        uint256 outsider = 0;
        while (isSeated(outsider)) ++outsider;
        VM.expectPartialRevert(NotDue.selector);
        as_(outsider).appeal(1);
        as_(seats[0]).appeal(1);
        commitAll(even(9, 3000));
        revealAll(even(9, 3000));
        VM.expectPartialRevert(NoAppeal.selector);
        as_(outsider).appeal(2);
        for (uint256 i = 0; i < 9; ++i) {
            attest(i, i < 4 ? bytes32("bad") : bytes32("good"));
        }
        VM.assertEq(federation.model(), "good");
    }

    function test_atTheDeadlineAnUnopposedMajoritySettles() external {
        attestBy(3, "model");
        timeOut();
        VM.assertEq(federation.model(), "model");
        VM.assertEq(federation.digest(), ~bytes32("model"));
    }

    function test_atTheDeadlineAMinorityDoesNot() external {
        attestBy(2, "model");
        timeOut();
        expectStage(Phase.Submit, 1, 2);
        VM.assertEq(federation.model(), FIRST);
    }

    function attestBy(uint256 count, bytes32 model) private {
        for (uint256 seat = 0; seat < count; ++seat) {
            attest(seats[seat], model);
        }
    }

    function isSeated(uint256 id) private view returns (bool found) {
        for (uint256 seat = 0; seat < seats.length; ++seat) {
            found = found || seats[seat] == id;
        }
    }
}
