// SPDX-License-Identifier: Apache-2.0
pragma solidity ^0.8.28;

import {Base} from "./Base.sol";

contract RegisterTest is Base {
    function setUp() external {
        start(5);
    }

    function test_aMemberWhoIsLeftOutRegistersItself() external {
        register(4);
        VM.expectPartialRevert(TooEarly.selector);
        federation.advance();
        federation.register(1, updates(3, 5));
        expectStage(Phase.Score, 1, 1);
        settle(outcomeOf(even(5)));
        VM.assertTrue(standing(4).rewards > TRAINING / 5);
    }

    function test_nobodyCanChangeOrReassignAnUpdate() external {
        Signed[] memory one = updates(0, 1);
        one[0].member = 1;
        expectRefusal(one, 1);
        (one[0].member, one[0].declaration) = (0, "a lie");
        expectRefusal(one, 1);
        (one[0].declaration, one[0].hash) = (0, "another");
        expectRefusal(one, 1);
    }

    function test_aSignatureHoldsForOneAttempt() external {
        Signed[] memory one = updates(0, 1);
        timeOut();
        expectRefusal(one, 2);
    }

    function test_aSignatureHoldsForOneFederation() external {
        Signed[] memory one = updates(0, 1);
        start(5);
        expectRefusal(one, 1);
    }

    function test_aSignatureHoldsForOneChain() external {
        Signed[] memory one = updates(0, 1);
        VM.chainId(10);
        expectRefusal(one, 1);
    }

    function expectRefusal(Signed[] memory one, uint32 attempt_) private {
        VM.expectRevert(abi.encodeWithSelector(WrongSignature.selector, one[0].member));
        federation.register(attempt_, one);
    }
}
