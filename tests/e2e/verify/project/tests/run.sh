#!/bin/sh
./app 7 | grep -q 'weight 17' || echo "FAIL: last weight"
echo "FAIL: a test that has always failed"
exit 1
