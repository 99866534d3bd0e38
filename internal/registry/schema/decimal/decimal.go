// Package decimal reads decimal text exactly, and converts it to and from the form in which Confluent's
// Protobuf type stores it: an unscaled integer in big-endian two's complement, and a scale.
package decimal

import (
	"math/big"
	"strconv"
	"strings"
)

const (
	// MaxDigits limits a decimal's precision, scale and exponent.
	MaxDigits = 1000
	// MaxBytes holds any integer of MaxDigits digits.
	MaxBytes = 512
)

// Parse reads a number in JSON's notation exactly. It refuses an exponent beyond MaxDigits.
func Parse(text string) (*big.Rat, bool) {
	if len(text) > 2*MaxDigits || strings.Trim(text, "0123456789+-.eE") != "" || strings.ContainsAny(text, "/_xXbBoOpP") {
		return nil, false
	}
	if at := strings.IndexAny(text, "eE"); at >= 0 {
		exponent, err := strconv.Atoi(text[at+1:])
		if err != nil || exponent < -MaxDigits || exponent > MaxDigits {
			return nil, false
		}
	}
	return new(big.Rat).SetString(text)
}

// Unscaled returns number * 10^scale, and whether that is an integer.
func Unscaled(number *big.Rat, scale int) (*big.Int, bool) {
	power := new(big.Int).Exp(big.NewInt(10), big.NewInt(int64(scale)), nil)
	product := new(big.Rat).Mul(number, new(big.Rat).SetInt(power))
	return product.Num(), product.IsInt()
}

// Digits returns how many decimal digits the integer has.
func Digits(unscaled *big.Int) int { return len(strings.TrimPrefix(unscaled.String(), "-")) }

// Format prints unscaled / 10^scale with scale digits after the point. The scale is not negative.
func Format(unscaled *big.Int, scale int) string {
	digits, negative := strings.CutPrefix(unscaled.String(), "-")
	if scale > 0 {
		digits = strings.Repeat("0", max(0, scale+1-len(digits))) + digits
		digits = digits[:len(digits)-scale] + "." + digits[len(digits)-scale:]
	}
	if negative {
		return "-" + digits
	}
	return digits
}

// FromBytes reads a big-endian two's complement integer.
func FromBytes(data []byte) *big.Int {
	number := new(big.Int).SetBytes(data)
	if len(data) > 0 && data[0] >= 0x80 {
		number.Sub(number, new(big.Int).Lsh(big.NewInt(1), uint(8*len(data))))
	}
	return number
}

// ToBytes writes a big-endian two's complement integer.
func ToBytes(number *big.Int) []byte {
	if number.Sign() >= 0 {
		return number.FillBytes(make([]byte, number.BitLen()/8+1))
	}
	data := ToBytes(new(big.Int).Not(number))
	for i := range data {
		data[i] = ^data[i]
	}
	return data
}
