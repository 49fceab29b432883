package login

import (
	"cmp"
	"context"
	"encoding/base64"
	"fmt"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/sts"
	smithyhttp "github.com/aws/smithy-go/transport/http"
	"github.com/spf13/pflag"

	"github.com/progressive-helm/progressive-helm/internal/report"
)

// A token for EKS is a signed address at which the cluster can ask STS who has signed it. STS
// honours the address for 15 minutes, whatever that says of itself.
const (
	eksPrefix   = "k8s-aws-v1."
	eksLifetime = 15 * time.Minute
)

// eks is what either of AWS's programs is asked for.
type eks struct{ cluster, region, role, externalID, session string }

func awsCLI(p plugin) (*Login, *report.Cause) {
	e := eks{session: "EKSGetTokenAuth"} // a role's trust policy may ask for the CLI's own name
	flags := pflag.NewFlagSet("", pflag.ContinueOnError)
	flags.StringVar(&e.cluster, "cluster-name", "", "")
	flags.StringVar(&e.cluster, "cluster-id", "", "")
	flags.StringVar(&e.region, "region", "", "")
	flags.StringVar(&e.role, "role-arn", "", "")
	flags.StringVar(&e.role, "role", "", "") // as `aws eks update-kubeconfig` writes it
	flags.StringVar(&e.externalID, "external-id", "", "")
	flags.String("output", "", "")
	flags.Bool("no-cli-pager", false, "")
	if err := p.parse(flags, "eks", "get-token"); err != nil {
		return nil, err
	}
	return e.login(p)
}

func awsAuthenticator(p plugin) (*Login, *report.Cause) {
	var e eks
	flags := pflag.NewFlagSet("", pflag.ContinueOnError)
	flags.StringVarP(&e.cluster, "cluster-id", "i", p.getenv("KUBERNETES_AWS_AUTHENTICATOR_CLUSTER_ID"), "")
	flags.StringVar(&e.region, "region", "", "")
	flags.StringVarP(&e.role, "role", "r", p.getenv("DEFAULT_ROLE"), "")
	flags.StringVarP(&e.externalID, "external-id", "e", "", "")
	flags.StringVarP(&e.session, "session-name", "s", "progressive-helm", "")
	flags.Bool("cache", false, "")
	if err := p.parse(flags, "token"); err != nil {
		return nil, err
	}
	return e.login(p)
}

func (e eks) login(p plugin) (*Login, *report.Cause) {
	given := aws.Credentials{AccessKeyID: p.getenv("AWS_ACCESS_KEY_ID"), SecretAccessKey: p.getenv("AWS_SECRET_ACCESS_KEY"), SessionToken: p.getenv("AWS_SESSION_TOKEN")}
	switch {
	case e.cluster == "":
		return nil, cannot("its arguments name no cluster").Try("correct the kubeconfig")
	case !given.HasKeys():
		return nil, cannot("AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY are not both set").
			Try("set them, as aws-actions/configure-aws-credentials does in an earlier step")
	}
	options := sts.Options{
		Region:       cmp.Or(e.region, p.getenv("AWS_REGION", "AWS_DEFAULT_REGION"), "us-east-1"),
		BaseEndpoint: optional(p.getenv("AWS_ENDPOINT_URL_STS", "AWS_ENDPOINT_URL")),
		Retryer:      aws.NopRetryer{}, // the request that needs the token is tried again
	}
	if strings.EqualFold(p.getenv("AWS_USE_FIPS_ENDPOINT"), "true") {
		options.EndpointOptions.UseFIPSEndpoint = aws.FIPSEndpointStateEnabled
	}
	return &Login{
		Secrets: []string{given.SecretAccessKey, given.SessionToken}, issuer: "AWS",
		remedy: "check that the credentials in the AWS_ variables have not expired, and that they may assume any role that the kubeconfig names",
		trust:  fmt.Sprintf("check that the cluster's name is %s, that the credentials in the AWS_ variables have not expired and are good in %s, and that their role has an access entry", e.cluster, options.Region),
		fetch: func(ctx context.Context) (string, time.Duration, error) {
			text, err := e.token(ctx, options, given)
			return text, eksLifetime, err
		},
	}, nil
}

func (e eks) token(ctx context.Context, options sts.Options, signer aws.Credentials) (string, error) {
	if e.role != "" {
		assumed, err := stsAs(options, signer).AssumeRole(ctx, &sts.AssumeRoleInput{RoleArn: &e.role, RoleSessionName: &e.session, ExternalId: optional(e.externalID)})
		if err != nil {
			return "", err
		}
		signer = aws.Credentials{}
		if c := assumed.Credentials; c != nil {
			signer = aws.Credentials{AccessKeyID: aws.ToString(c.AccessKeyId), SecretAccessKey: aws.ToString(c.SecretAccessKey), SessionToken: aws.ToString(c.SessionToken)}
		}
	}
	options.APIOptions = append(options.APIOptions, smithyhttp.SetHeaderValue("x-k8s-aws-id", e.cluster), smithyhttp.SetHeaderValue("X-Amz-Expires", "60"))
	signed, err := sts.NewPresignClient(stsAs(options, signer)).PresignGetCallerIdentity(ctx, nil)
	if err != nil {
		return "", err
	}
	return eksPrefix + base64.RawURLEncoding.EncodeToString([]byte(signed.URL)), nil
}

func stsAs(options sts.Options, signer aws.Credentials) *sts.Client {
	options.Credentials = aws.CredentialsProviderFunc(func(context.Context) (aws.Credentials, error) { return signer, nil })
	return sts.New(options)
}

func optional(text string) *string {
	if text == "" {
		return nil
	}
	return &text
}
