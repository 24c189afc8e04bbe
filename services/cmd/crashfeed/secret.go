package main

import (
	"context"
	"crypto/rand"
	"encoding/base64"
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"

	"github.com/crashfeed/crashfeed/services/internal/kube"
)

const createSecretTimeout = time.Minute

// createSecretCommand is hidden because only the Helm chart's hook needs it.
func createSecretCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "create-secret NAMESPACE NAME KEY...", Args: cobra.MinimumNArgs(3), Hidden: true,
		Short: "Create a Secret with a random value for each key, or add the keys that it lacks",
		Long:  "It needs the rights to create Secrets and to patch that one. No value that exists is changed.",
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
			outcome = "exists, and keeps its values"
			for _, key := range keys {
				added, err := addKey(ctx, clients.Core, namespace, name, key)
				if err != nil {
					return fmt.Errorf("add the key %s to Secret %s/%s: %w", key, namespace, name, err)
				}
				if added {
					outcome += "; added " + key
				}
			}
		} else if err != nil {
			// Not kube.Explain: a quota or an admission policy answers Forbidden too, and says why.
			return fmt.Errorf("create Secret %s/%s: %w", namespace, name, err)
		}
		_, err = fmt.Fprintf(cmd.OutOrStdout(), "Secret %s/%s %s\n", namespace, name, outcome)
		return err
	}
	return cmd
}

// addKey lets the API server test that the key is absent, so that the Secret need not be read and no value can be replaced.
func addKey(ctx context.Context, core rest.Interface, namespace, name, key string) (added bool, err error) {
	patch := fmt.Sprintf(`[{"op": "test", "path": %[1]q, "value": null}, {"op": "add", "path": %[1]q, "value": %[2]q}]`,
		"/data/"+key, base64.StdEncoding.EncodeToString([]byte(rand.Text())))
	err = core.Patch(types.JSONPatchType).Namespace(namespace).Resource("secrets").Name(name).Body([]byte(patch)).
		SetHeader("Accept", "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1").Do(ctx).Error()
	// A test that fails is invalid with no object named. A refusal of the change, as of an immutable Secret, names it.
	if status, ok := errors.AsType[*apierrors.StatusError](err); ok && apierrors.IsInvalid(err) {
		if details := status.ErrStatus.Details; details == nil || details.Name == "" {
			return false, nil
		}
	}
	return err == nil, err
}
