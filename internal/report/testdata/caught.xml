<?xml version="1.0" encoding="UTF-8"?>
<testsuites>
  <testsuite name="prod/shop" tests="2" failures="2" skipped="0" time="21">
    <testcase classname="shop.answers" name="step 1" time="2.1">
      <failure message="exit code 1" type="test-failed">HTTP/1.1 404 Not Found&#xA;</failure>
      <system-out>against web-1&#xA;</system-out>
    </testcase>
    <testcase classname="shop" name="rollout" time="21">
      <failure message="test answers failed" type="test-failed">HTTP/1.1 404 Not Found&#xA;</failure>
      <system-out>Caught on 1 of 20 pods, rolled back to revision 7 in 4.0 s&#xA;Left in place: PersistentVolumeClaim/cache, which may contain data</system-out>
    </testcase>
  </testsuite>
</testsuites>
