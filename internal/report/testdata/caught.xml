<?xml version="1.0" encoding="UTF-8"?>
<testsuites>
  <testsuite name="prod/shop" tests="4" failures="3" skipped="1" time="21">
    <testcase classname="shop.answers" name="step 1" time="2.1">
      <failure message="exit code 1" type="test-failed">HTTP/1.1 404 Not Found&#xA;</failure>
      <system-out>against web-1&#xA;</system-out>
    </testcase>
    <testcase classname="shop.Deployment/web" name="comparison of GET /cart at step 1" time="0">
      <failure message="GET /cart: old 200 (40 of 40), new no answer (1 of 40 timed out) and 500 (9 of 40) and 200 (30 of 40)" type="comparison-failed">GET /cart: old 200 (40 of 40), new no answer (1 of 40 timed out) and 500 (9 of 40) and 200 (30 of 40)</failure>
    </testcase>
    <testcase classname="shop.StatefulSet/db" name="comparison at step preview" time="0">
      <skipped message="not compared: it is not known to answer HTTP"></skipped>
    </testcase>
    <testcase classname="shop" name="rollout" time="21">
      <failure message="test answers failed" type="test-failed">HTTP/1.1 404 Not Found&#xA;</failure>
      <system-out>Caught on 1 new pod beside 20 old, rolled back to revision 7 in 4.0 s&#xA;Left in place: PersistentVolumeClaim/cache, which may contain data&#xA;Errors that only the new pods of Deployment/web log (not judged):&#xA;HTTP/1.1 404 Not Found&#xA;</system-out>
    </testcase>
  </testsuite>
</testsuites>
