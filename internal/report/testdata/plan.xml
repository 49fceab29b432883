<?xml version="1.0" encoding="UTF-8"?>
<testsuites>
  <testsuite name="prod/shop" tests="5" failures="0" skipped="4" time="0">
    <testcase classname="shop.answers" name="step 10% of layer app" time="0">
      <skipped message=""></skipped>
      <system-out>against Deployment/web&#xA;</system-out>
    </testcase>
    <testcase classname="shop.answers" name="step final" time="0">
      <skipped message=""></skipped>
    </testcase>
    <testcase classname="shop.Deployment/web" name="comparison of GET /cart at step 10%" time="0">
      <skipped message="planned: "></skipped>
    </testcase>
    <testcase classname="shop.Deployment/web" name="comparison of GET /cart at step 50%" time="0">
      <skipped message="planned: "></skipped>
    </testcase>
    <testcase classname="shop" name="rollout" time="0">
      <system-out>Planned the upgrade of shop from revision 7: 2 layers; 1 to update</system-out>
    </testcase>
  </testsuite>
</testsuites>
