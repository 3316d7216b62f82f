// SPDX-License-Identifier: Apache-2.0
pragma solidity ^0.8.28;

import {Bitmap} from "../src/libraries/Bitmap.sol";
import {Base} from "./Base.sol";

contract BitmapTest is Base {
    function testFuzz_theSizeCountsEachMemberOnce(uint256[4] memory set) external pure {
        uint256 count = 0;
        for (uint256 id = 0; id < Bitmap.CAPACITY; ++id) {
            if (Bitmap.contains(set, id)) ++count;
        }
        VM.assertEq(Bitmap.size(set), count);
    }

    function test_fullWordsAreCountedWhole() external pure {
        uint256 full = type(uint256).max;
        VM.assertEq(Bitmap.size([full, full, full, full]), 1024);
        VM.assertEq(Bitmap.size([full - 1, 0, 0, 0]), 255);
    }

    function test_aLateJoinCostsNoMoreThanAnEarlyOne() external {
        rules.minMembers = 1000;
        deploy();
        uint256[] memory gas = new uint256[](200);
        for (uint256 i = 0; i < gas.length; ++i) {
            admit(i);
            uint256 before = gasleft();
            as_(i).join("");
            gas[i] = before - gasleft();
        }
        VM.assertLe(gas[199], gas[9] + 500);
    }
}
