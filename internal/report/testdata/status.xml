<?xml version="1.0" encoding="UTF-8"?>
<testsuites>
  <testsuite name="prod/shop" tests="1" failures="1" skipped="0" time="0.2">
    <testcase classname="shop" name="rollout" time="0.2">
      <failure message="Deployment/web failed: out of memory" type="pod-failed">killed&#xA;</failure>
      <system-out>shop has failed at revision 7: 1 of 4 resources ready</system-out>
    </testcase>
  </testsuite>
</testsuites>
