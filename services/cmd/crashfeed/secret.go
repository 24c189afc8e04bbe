package main

import (
	"context"
	"crypto/rand"
	"fmt"
	"time"

	"github.com/spf13/cobra"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/crashfeed/crashfeed/services/internal/kube"
)

const createSecretTimeout = time.Minute

// createSecretCommand is hidden because only the Helm chart's hook needs it.
func createSecretCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "create-secret NAMESPACE NAME KEY...", Args: cobra.MinimumNArgs(3), Hidden: true,
		Short: "Create a Secret with a random value for each key, unless it exists",
		Long:  "It needs only the right to create Secrets. One that exists is neither read nor changed.",
	}
	labels := cmd.Flags().StringToString("labels", nil, "labels of the Secret, as `key=value,...`")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		namespace, name, keys := args[0], args[1], args[2:]
		target, err := kube.Load("", "")
		if err != nil {
			return err
		}
		clients, err := kube.NewClients(target.Config)
		if err != nil {
			return err
		}
		secret := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Name: name, Labels: *labels}, Data: map[string][]byte{}}
		for _, key := range keys {
			secret.Data[key] = []byte(rand.Text())
		}
		ctx, cancel := context.WithTimeout(cmd.Context(), createSecretTimeout)
		defer cancel()
		outcome := "created"
		err = clients.Core.Post().Namespace(namespace).Resource("secrets").Body(secret).Do(ctx).Error()
		if apierrors.IsAlreadyExists(err) {
			outcome = "exists, and is left as it is"
		} else if err != nil {
			// Not kube.Explain: a quota or an admission policy answers Forbidden too, and says why.
			return fmt.Errorf("create Secret %s/%s: %w", namespace, name, err)
		}
		_, err = fmt.Fprintf(cmd.OutOrStdout(), "Secret %s/%s %s\n", namespace, name, outcome)
		return err
	}
	return cmd
}
