package probe

import (
	"fmt"
	"strings"

	corev1 "k8s.io/api/core/v1"
)

func describe(handler corev1.ProbeHandler) string {
	switch {
	case handler.Exec != nil:
		return "exec " + strings.Join(handler.Exec.Command, " ")
	case handler.HTTPGet != nil:
		get := handler.HTTPGet
		return fmt.Sprintf("GET %s://%s:%s/%s", scheme(get), get.Host, get.Port.String(), strings.TrimPrefix(get.Path, "/"))
	case handler.TCPSocket != nil:
		return fmt.Sprintf("tcp %s:%s", handler.TCPSocket.Host, handler.TCPSocket.Port.String())
	case handler.GRPC != nil:
		return strings.TrimSpace(fmt.Sprintf("grpc :%d %s", handler.GRPC.Port, grpcService(handler.GRPC)))
	}
	return "unknown"
}
