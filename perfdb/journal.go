package perfdb

import (
	"encoding/binary"
	"errors"
	"fmt"
	"os"
	"runtime/debug"
	"time"

	bolt "go.etcd.io/bbolt"

	"millisight/proto"
)

// journal holds the batches that are in no segment yet, numbered from 1.
//
// Each record is a bucket of its own, holding one value. As values in a shared
// bucket, earlier records would be written again with every new one on their page.
type journal struct {
	db *bolt.DB
	// last is the number of the newest record, and dropped that of the newest one removed.
	last, dropped uint64
	record        []byte
}

// A record is a batch's binary form and then its checksum, which bbolt does not keep for values.
const checksumBytes = 4

var recordKey = []byte("batch")

func bucketName(number uint64) []byte { return binary.BigEndian.AppendUint64(nil, number) }

func createJournal(path string) (*journal, error) {
	db, err := bolt.Open(path, fileMode, &bolt.Options{NoSync: true, NoGrowSync: true, NoStatistics: true})
	if err != nil {
		return nil, err
	}
	return &journal{db: db}, nil
}

// encode makes b's series and finished spans the next record, and returns its size.
func (j *journal) encode(b *proto.Batch) (size int, err error) {
	stored := proto.Batch{Series: b.Series, Spans: b.Spans, Watermark: b.Watermark}
	j.record, err = stored.AppendBinary(j.record[:0])
	j.record = append(j.record, checksumOf(j.record)...)
	return len(j.record), err
}

func checksumOf(data []byte) []byte {
	sum := newChecksum()
	sum.Write(data)
	return sum.Sum(nil)
}

// append adds the encoded record, and removes those up to sealed.
func (j *journal) append(sealed uint64) error {
	err := j.db.Update(func(tx *bolt.Tx) error {
		for number := j.dropped + 1; number <= sealed; number++ {
			if err := tx.DeleteBucket(bucketName(number)); err != nil {
				return err
			}
		}
		bucket, err := tx.CreateBucket(bucketName(j.last + 1))
		if err != nil {
			return err
		}
		return bucket.Put(recordKey, j.record)
	})
	if err == nil {
		j.last, j.dropped = j.last+1, sealed
	}
	return err
}

func (j *journal) close() error { return j.db.Close() }

// readJournal hands each the sound records after the numbered one, and returns
// the number of the last. An error that wraps errDamaged means that some were lost.
func readJournal(path string, after uint64, each func(*proto.Batch)) (last uint64, err error) {
	last = after
	// bbolt trusts the file that it maps, so damage shows as a panic or a fault.
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("%w: %v", errDamaged, cause)
		}
	}()
	file, err := os.Open(path)
	if err != nil {
		return last, err
	}
	defer file.Close()
	db, err := bolt.Open(path, fileMode, &bolt.Options{
		ReadOnly: true, Timeout: time.Second,
		OpenFile: func(string, int, os.FileMode) (*os.File, error) { return file, nil },
	})
	if err != nil {
		return last, fmt.Errorf("%w: %w", errDamaged, err)
	}
	defer db.Close()
	sound := uint64(0)
	err = db.View(func(tx *bolt.Tx) error {
		var batch proto.Batch
		return tx.ForEach(func(name []byte, bucket *bolt.Bucket) error {
			if number := binary.BigEndian.Uint64(name); number > last {
				last = number
				if decodeRecord(bucket.Get(recordKey), &batch) == nil {
					each(&batch)
					sound++
				}
			}
			return nil
		})
	})
	if err == nil && sound < last-after {
		err = fmt.Errorf("%w: %d of %d batches are lost", errDamaged, last-after-sound, last-after)
	}
	return last, err
}

func decodeRecord(record []byte, into *proto.Batch) error {
	end := len(record) - checksumBytes
	if end < 0 || string(checksumOf(record[:end])) != string(record[end:]) {
		return errors.New("wrong checksum")
	}
	return into.UnmarshalBinary(record[:end])
}
