# A message centre on Net::SMPP. It prints each submit as JSON, sends a receipt where one is asked
# for, and answers a submit to 999 by delivering the two texts that are its arguments.
use strict;
use warnings;
use JSON::PP;
use Net::SMPP;

$| = 1;
my ($port, @incoming) = @ARGV;
my $listener = Net::SMPP->new_listen('127.0.0.1', port => $port, smpp_version => 0x34) or die $!;
print "{}\n";
my $count = 0;
while (1) {
    my $link = $listener->accept or next;
    while (my $pdu = $link->read_pdu) {
        my ($command, @reply) = ($pdu->{cmd}, seq => $pdu->{seq});
        $link->bind_transceiver_resp(@reply, system_id => 'centre') if $command == 9;
        $link->enquire_link_resp(@reply) if $command == 0x15;
        $link->unbind_resp(@reply) if $command == 6;
        print encode_json({acknowledged => $pdu->{status}}), "\n" if $command == 0x80000005;
        next if $command != 4;

        my $id = ++$count;
        print encode_json({to => $pdu->{destination_addr}, hex => unpack('H*', $pdu->{short_message})}), "\n";
        $link->submit_sm_resp(@reply, message_id => $id);
        my @back = (async => 1, source_addr => $pdu->{destination_addr}, destination_addr => $pdu->{source_addr});
        my $receipt = "id:$id sub:001 dlvrd:001 submit date:3001011200 done date:3001011200 stat:DELIVRD err:000 text:";
        $link->deliver_sm(@back, esm_class => 4, short_message => $receipt) if $pdu->{registered_delivery} & 1;
        $link->deliver_sm(@back, short_message => $_) for $pdu->{destination_addr} eq '999' ? @incoming : ();
    }
}
