# .gitlab-ci.yml
# Set two variables in the project: PROGRESSIVE_HELM_IMAGE to the image, and KUBECONFIG, of the type File.
.progressive-helm:
  image:
    name: $PROGRESSIVE_HELM_IMAGE
    entrypoint: [""]
  variables:
    HELM_NAMESPACE: prod

plan:
  extends: .progressive-helm
  rules:
    - if: $CI_PIPELINE_SOURCE == "merge_request_event"
  script:
    - progressive-helm plan shop deploy/chart -f deploy/prod.yaml --set-string "image.tag=$CI_COMMIT_SHA" --markdown plan.md
  artifacts:
    expose_as: plan
    paths: [plan.md]

deploy:
  extends: .progressive-helm
  stage: deploy
  environment: production
  resource_group: production
  rules:
    - if: $CI_COMMIT_BRANCH == $CI_DEFAULT_BRANCH
  script:
    - progressive-helm deploy shop deploy/chart -f deploy/prod.yaml --set-string "image.tag=$CI_COMMIT_SHA" --junit tests.xml
  after_script:
    # GitLab has no post step, so this finishes the rollback of a cancelled job. It would also roll back another's paused or kept rollout.
    - if [ "$CI_JOB_STATUS" = canceled ]; then progressive-helm abort shop --spare-kept; fi
  artifacts:
    when: always
    reports:
      junit: tests.xml
