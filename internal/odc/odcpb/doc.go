// Package odcpb has the messages of odc.proto.
package odcpb

//go:generate go run ../protogen odc.proto
