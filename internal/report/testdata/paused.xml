<?xml version="1.0" encoding="UTF-8"?>
<testsuites>
  <testsuite name="prod/shop" tests="5" failures="0" skipped="0" time="75">
    <testcase classname="shop.errors" name="gate at step 1m" time="0">
      <system-out>0.002 (0 to 0.004 in 7 measurements)</system-out>
    </testcase>
    <testcase classname="shop.smoke" name="gate at step 1m" time="0">
      <system-out>7 answers</system-out>
    </testcase>
    <testcase classname="shop.Deployment/web" name="comparison of GET /cart at step 10%" time="0">
      <system-out>GET /cart: old 200 (20 of 20), new 200 (20 of 20)</system-out>
    </testcase>
    <testcase classname="shop.Deployment/web" name="check of GET /health at step 10%" time="0">
      <system-out>GET /health: expected 2xx, new 204 (20 of 20)</system-out>
    </testcase>
    <testcase classname="shop" name="rollout" time="75">
      <system-out>Paused shop at revision 8, with 2 new pods and 19 old; no test ran; 1 comparison passed; 1 check passed; 2 gates passed</system-out>
    </testcase>
  </testsuite>
</testsuites>
